// The console's addresses and their pages. A link is shown to those who may read the resource in `needs`, anywhere.

import { withQuery } from "./api.js";

export const ROUTES = [
  { path: "/", module: "overview/page", label: "Overview", icon: "overview", needs: "nodes" },
  { path: "/map", module: "map/page", label: "Cluster map", icon: "map", needs: "nodes" },
  { path: "/quotas", module: "quotas/page", label: "Quotas", icon: "quotas", needs: "project" },
  { path: "/workloads", module: "workloads", label: "Workloads", icon: "workloads", needs: "workloads" },
  { path: "/workloads/:id", module: "workload/page" },
  { path: "/submit", module: "submit/page", label: "Submit", icon: "plus", submits: true },
  { path: "/admin/pools", module: "admin/pools/page", label: "Pools", icon: "pools", needs: "nodepools" },
  { path: "/admin/access", module: "admin/access/page", label: "Access", icon: "access", needs: "access_rules" },
  { path: "/admin/policies", module: "admin/policies/page", label: "Policies", icon: "policies", needs: "policies" },
  { path: "/admin/assets", module: "admin/assets/page", label: "Assets", icon: "assets", needs: "environments" },
  {
    path: "/admin/notifications",
    module: "admin/notifications/page",
    label: "Notifications",
    icon: "bell",
    needs: "workloads",
  },
  {
    path: "/admin/reports",
    module: "admin/reports/page",
    label: "Reports",
    icon: "reports",
    needs: "dashboards-consumption",
  },
  { path: "/admin/audit", module: "admin/audit", label: "Audit log", icon: "audit", needs: "events-history" },
];

/** The route of a path, and the values of its `:names`. @param {string} path */
export function match(path) {
  for (const route of ROUTES) {
    const found = new RegExp(`^${route.path.replace(/:(\w+)/g, "(?<$1>[\\w-]+)")}/?$`).exec(path);
    if (found) return { route, params: { ...found.groups } };
  }
  return null;
}

/** Makes app.js show the page of the address. The page that is open already loads its data again. */
export const refreshPage = () => dispatchEvent(new PopStateEvent("popstate"));

/** @param {string} address */
export function navigate(address) {
  history.pushState(null, "", address);
  refreshPage();
}

/** @returns {Partial<Record<string, string>>} */
export const getQuery = () => Object.fromEntries(new URLSearchParams(location.search));

/** Changes some of the query. Without an `offset`, a paged table goes back to its start. @param {object} changes */
export function setQuery(changes) {
  history.replaceState(null, "", withQuery(location.pathname, { ...getQuery(), offset: "", ...changes }));
  refreshPage();
}
