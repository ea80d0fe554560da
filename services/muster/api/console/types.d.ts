// Types that the console's JSDoc comments share. `make lint` generates openapi.d.ts, on which `Api` builds.

declare namespace Api {
  /** The route of an endpoint such as "GET workloads/count". */
  type Match<E, R = Route> = R extends Route ? (E extends R["shadowedBy"] ? never : E extends R["endpoint"] ? R : never)
    : never;
  type Path<Method extends string, E = Route["endpoint"]> = E extends `${Method} ${infer P}` ? P : never;
  type Response<Method extends string, P extends string> = Match<`${Method} ${P}`> extends { response: infer R } ? R
    : never;
  type Query<Method extends string, P extends string> = { [Name in Match<`${Method} ${P}`>["query"]]?: unknown };
  type Get<P extends Path<"GET">> = Response<"GET", P>;
  type Send<Method extends string> = <const P extends Path<Method>>(
    path: P,
    body?: object,
    query?: Query<Method, P>,
  ) => Promise<Response<Method, P>>;

  type AccessRule = Response<"POST", "authorization/access-rules">;
  type App = Get<"apps/id">;
  type AuditEntry = Get<"audit/log">["audit_logs"][0];
  type Channel = Get<"notification-channels/name">;
  type ClusterMap = Get<"nodes/map">;
  type DryRun = Exclude<Response<"PATCH", "org-unit/projects/id/resources">, unknown[]>;
  type Occupancy = Get<"nodes/occupancy">;
  type Policy = Get<"/api/v2/policy/trainings">;
  type PolicyEntry = Get<"/api/v2/policy">["policies"][0];
  type PolicyOrigin = Policy["origins"][0];
  type Pool = Get<"node-pools/id">;
  type Project = Get<"org-unit/projects/id">;
  type QuotaPool = Get<"org-unit/quotas">["pools"][0];
  type QuotaUnit = QuotaPool["units"][0];
  type Report = Get<"org-unit/reports/consumption">;
  type Role = Get<"authorization/roles/id">;
  type Subscription = Get<"subscriptions">[0];
  type Topology = Get<"network-topologies/id">;
  type User = Get<"users/id">;
  type Workload = Get<"workloads/id">;
}

type Falsy = false | 0 | "" | null | undefined;
/** `status` is that of an `ApiError`. */
type Failure = Error & { status?: number };
/** What an async function resolves with. */
type Loaded<F extends (...given: never) => unknown> = Awaited<ReturnType<F>>;

// Elements.
type Child = Node | string | number | Falsy | Child[];
type Attribute =
  | ("alt" | "autocomplete" | "autofocus" | "checked" | "d" | "datetime" | "disabled" | "href" | "id" | "key" | "list")
  | ("max" | "maxlength" | "min" | "minlength" | "name" | "novalidate" | "pattern" | "placeholder" | "readonly")
  | ("preserveAspectRatio" | "rel" | "required" | "role" | "rows" | "scope" | "spellcheck" | "src" | "step")
  | ("tabindex" | "target" | "title" | "type" | "value" | "viewBox" | `aria-${string}` | `data-${string}`);
type Handler<E = Event, Target = HTMLInputElement> = ((event: E & { target: Target }) => unknown) | null;
interface Props extends Partial<Record<Attribute, string | number | boolean | null>> {
  class?: string | Falsy | (string | Falsy)[];
  style?: Record<string, string | number>;
  /** Called with the element once it is in the page. It owns the element's children. */
  draw?: (element: HTMLElement) => void;
  oncancel?: Handler;
  onchange?: Handler;
  onclick?: Handler;
  onfocus?: Handler;
  oninput?: Handler;
  onkeydown?: Handler<KeyboardEvent>;
  onsubmit?: Handler<Event, HTMLFormElement>;
}

// Pages, forms, tables and charts.
type Page = import("./static/lib/page.js").Page;
/** A value that is its own label, or a value and its label. */
type Choice = string | (string | number)[];
interface FieldOptions extends Props {
  /** An input's type, "textarea", or "select". */
  type?: string;
  options?: Choice[];
  hint?: Child;
  error?: string | Falsy;
  wide?: boolean;
}
interface Column<Row> {
  label?: Child;
  cell: (row: Row) => Child;
  kind?: "number" | "wide" | "actions" | "name";
  /** What a click on the header sets `sortBy` to in the page's query. */
  sortBy?: string;
}
interface Tab<Data> {
  label: string;
  description: string;
  load(): Promise<Data>;
  view(data: Data): Child;
  toolbar?(data: Data): Child;
}
type Point = { ms: number; value: number };

// Scopes, assets and workloads.
/** A project with its department, a department, or with neither the cluster. */
type ScopeIds = { projectId?: string | number | null; departmentId?: string | null };
/** `value` is "tenant:", "cluster:ID", "department:3" or "project:12". */
type Scope = { value: string; type: string; label: string; ids: ScopeIds };
/** A spec or a form's values, whose fields are read and written by their paths. The API checks them. */
// deno-lint-ignore no-explicit-any
type Fields = Record<string, any>;
type AssetGroup = "environments" | "compute" | "credentials" | "sources" | "volumes" | "templates";
type AssetMeta = Api.Get<"asset/compute/id">["meta"];
interface Asset {
  meta:
    & ScopeIds
    & Pick<AssetMeta, "id" | "name" | "kind" | "description" | "scope" | "scopeName" | "createdAt" | "updatedAt">;
  spec: Fields;
}
type Assets = Record<AssetGroup, Asset[]>;
type WorkloadType = Api.PolicyEntry["type"];
