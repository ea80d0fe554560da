// Who may sign in, and what they may do.

import { rulesTab } from "./rules.js";
import { appsTab, usersTab } from "./accounts.js";
import { tabbed } from "../controls.js";
import { rolesTab } from "./roles.js";

export default (page) =>
  tabbed(page, "Access", { rules: rulesTab(page), users: usersTab(page), apps: appsTab(page), roles: rolesTab() });
