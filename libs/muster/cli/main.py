"""The table of commands."""

from muster.cli.lazy_commands import CommandTable, Entry, build_app

_LIST_WORKLOADS = Entry("workloads:list_", "List workloads, and why any of them waits.")
_LIST_PROJECTS = Entry("org_units:list_projects", "List your projects.")
_LIST_NODES = Entry("nodes:list_", "List nodes, and what is wrong with any.")
_SET_PROJECT = Entry("org_units:set_project", "Choose the default project.")
_UPDATE_INFERENCE = Entry("submit.commands:update_inference", "Change an inference service by a rolling update.")
_TOP_NODES = Entry("nodes:top", "Show what is allocated, busy and broken on each node.")
_TOP_WORKLOADS = Entry("workloads:top", "Show what running workloads hold, most GPUs first.")

_ON_A_WORKLOAD = {
    "list": _LIST_WORKLOADS,
    "describe": Entry("workloads:describe", "Show a workload with its pods and history."),
    "why": Entry("why:why", "Say why a workload waits and what would start it."),
    "wait": Entry("wait:wait", "Wait until a workload runs, completes or stops."),
    "logs": Entry("logs:logs", "Print or follow a workload's output."),
    "exec": Entry("terminal:exec_", "Run a command in a workload, and exit with its status."),
    "bash": Entry("terminal:bash", "Open a shell in a workload."),
    "port-forward": Entry("port_forward:port_forward", "Reach a workload's ports from this machine."),
    "connect": Entry("connect:connect_", "Get a link to a workspace's tools."),
    "suspend": Entry("workloads:act", "Stop workloads and free their GPUs, until they are resumed."),
    "resume": Entry("workloads:act", "Queue suspended workloads again."),
    "delete": Entry("workloads:act", "Delete workloads."),
}


def _group(summary: str, /, **commands: Entry) -> Entry:
    return Entry({"Commands": {name.replace("_", "-"): entry for name, entry in commands.items()}}, summary)


def _kind(command: str, noun: str, **more: Entry) -> Entry:
    submit = Entry(f"submit.commands:{command}", f"Submit {noun}.")
    return _group(f"Submit and manage {noun}.", submit=submit, **more, **_ON_A_WORKLOAD)


def _also(entry: Entry, name: str, *aliases: str) -> dict[str, Entry]:
    return {name: entry} | dict.fromkeys(aliases, entry._replace(hidden=True))


_FRAMEWORKS = {"pytorch": "PyTorch", "mpi": "MPI", "tf": "TensorFlow", "xgboost": "XGBoost", "jax": "JAX"}
_TRAININGS = {
    "standard": _kind("training", "a training")._replace(hidden=True),
    **{name: _kind(name, f"a distributed {title} training") for name, title in _FRAMEWORKS.items()},
}
_LISTS = {
    **_also(_LIST_WORKLOADS, "jobs", "job", "workloads"),
    **_also(_LIST_PROJECTS, "projects", "project"),
    **_also(_LIST_NODES, "nodes", "node"),
}
_TOPS = {**_also(_TOP_NODES, "nodes", "node"), **_also(_TOP_WORKLOADS, "workloads", "workload", "jobs", "job")}

COMMANDS: CommandTable = {
    "Submit": {
        "training": _kind("training", "a training", **_TRAININGS),
        "workspace": _kind("workspace", "a workspace"),
        "inference": _kind("inference", "an inference service", update=_UPDATE_INFERENCE),
        "submit": Entry("submit.commands:submit", "Submit a training, or with --interactive a workspace."),
    },
    "Work with workloads": {
        **_ON_A_WORKLOAD,
        "list": Entry({"Commands": _LISTS}, "List workloads, or `list projects` or `list nodes`.", default="jobs"),
        "describe": _ON_A_WORKLOAD["describe"]._replace(target="workloads:describe_in_either_form"),
        "delete": _ON_A_WORKLOAD["delete"]._replace(target="workloads:delete_in_either_form"),
        "workload": _group("Work with workloads of any type: the commands above, as a group.", **_ON_A_WORKLOAD),
    },
    "See the cluster": {
        "console": Entry("login:console", "Print a link that signs in to the web console."),
        "events": Entry("events:events", "Show what has happened, or follow it."),
        "quota": Entry("quota:quota", "Show the tree of quota, fair share, use and borrowing."),
        "top": Entry({"Commands": _TOPS}, "Show the use of nodes, or of `top workloads`.", default="nodes"),
    },
    "Be notified": {
        "channel": _group(
            "Manage notification channels: Slack, webhooks and e-mail.",
            list=Entry("channels:list_", "List notification channels, with their waiting and failed deliveries."),
            create=Entry("channels:change", "Create a channel that sends notifications to Slack, a webhook or e-mail."),
            update=Entry("channels:change", "Change a channel's address, secrets or recipients."),
            delete=Entry("channels:delete", "Delete a notification channel."),
            test=Entry("channels:send_test", "Send a test message through a channel, and show whether it arrived."),
            log=Entry("channels:log", "List a channel's deliveries: sent, waiting and failed."),
            resend=Entry("channels:resend", "Queue a channel's failed deliveries again."),
        ),
        "subscription": _group(
            "Manage subscriptions: which events go to which channels.",
            list=Entry("subscriptions:list_", "List subscriptions, with their events and channels."),
            create=Entry("subscriptions:create", "Send events of your workloads, or of a wider scope, to channels."),
            delete=Entry("subscriptions:delete", "Delete a subscription."),
            types=Entry("subscriptions:types", "List the types of event that you can subscribe to."),
        ),
    },
    "Sign in": {
        "login": Entry("login:login", "Sign in to a server."),
        "logout": Entry("login:logout", "Sign out, and revoke the session."),
        "whoami": Entry("login:whoami", "Show who you are, where, and with which roles."),
        "passwd": Entry("login:passwd", "Change your password."),
        "config": _group("Choose defaults.", project=_SET_PROJECT),
    },
    "Administer": {
        "project": _group(
            "Manage projects and their quotas.",
            list=_LIST_PROJECTS,
            describe=Entry("org_units:describe_project", "Show a project's settings, and its quota by pool."),
            create=Entry("org_units:create_project", "Create a project, with its namespace and quota."),
            update=Entry("org_units:update_project", "Change a project's quota, time limits or other settings."),
            delete=Entry("org_units:delete_project", "Delete a project."),
            set=_SET_PROJECT,
        ),
        "department": _group(
            "Manage departments, which group projects under a quota.",
            list=Entry("org_units:list_departments", "List departments, with their quotas and projects."),
            describe=Entry("org_units:describe_department", "Show a department's projects, and its quota by pool."),
            create=Entry("org_units:create_department", "Create a department."),
            update=Entry("org_units:update_department", "Change a department's quota or time limits."),
            delete=Entry("org_units:delete_department", "Delete a department that has no projects."),
        ),
        "nodepool": _group(
            "Manage node pools.",
            list=Entry("node_pools:list_", "List node pools, with their nodes and GPUs."),
            describe=Entry("node_pools:describe", "Show a node pool's settings and nodes."),
            create=Entry("node_pools:change", "Create a node pool from the nodes that have a label."),
            update=Entry("node_pools:change", "Change a node pool's label, placement, GPU sharing or topology."),
            delete=Entry("node_pools:delete", "Delete a node pool."),
        ),
        "node": _group(
            "Look at nodes.", list=_LIST_NODES, describe=Entry("nodes:describe", "Show a node and its GPUs.")
        ),
        "topology": _group(
            "Manage network topologies.",
            list=Entry("topologies:list_", "List network topologies, and the pools that use them."),
            create=Entry("topologies:create", "Create a network topology from node labels, such as zone and rack."),
            update=Entry("topologies:update", "Replace a network topology's levels."),
            delete=Entry("topologies:delete", "Delete a network topology."),
        ),
        "user": _group(
            "Manage users.",
            list=Entry("users:list_", "List users, with their last login and groups."),
            create=Entry("users:create", "Create a local user, and print their temporary password."),
            delete=Entry("users:delete", "Delete a user."),
            reset_password=Entry("users:reset_password", "Give a user a new temporary password."),
            logout=Entry("users:logout", "End all of a user's sessions."),
        ),
        "app": _group(
            "Manage applications, which sign in with a secret.",
            list=Entry("apps:list_", "List applications, with their client IDs."),
            create=Entry("apps:create", "Create an application, and print its client ID and secret."),
            delete=Entry("apps:delete", "Delete an application."),
            rotate_secret=Entry("apps:rotate_secret", "Replace an application's secret, and print the new one."),
            enable=Entry("apps:set_enabled", "Let a disabled application sign in again."),
            disable=Entry("apps:set_enabled", "Stop an application from signing in."),
        ),
        "role": _group(
            "Look at roles.",
            list=Entry("access:list_roles", "List the roles that can be granted."),
            describe=Entry("access:describe_role", "Show a role's permissions."),
        ),
        "access": _group(
            "Manage access rules: who has which role, where.",
            list=Entry("access:list_rules", "List access rules."),
            grant=Entry("access:grant", "Give a role to a user, group or application, in one scope."),
            revoke=Entry("access:revoke", "Take a role away, by deleting its access rule."),
        ),
        "policy": _group(
            "Manage policies: the defaults and rules for workloads.",
            show=Entry("policies:show", "Show the effective policy, and which scope set each value."),
            list=Entry("policies:list_", "List the policies in your scopes, and the wider ones that bind you."),
            set=Entry("policies:set_", "Set or replace a scope's policy for one type of workload."),
            delete=Entry("policies:delete", "Delete a scope's policy for one type of workload."),
        ),
        "asset": _group(
            "Manage environments, compute, credentials, data sources and templates.",
            list=Entry("assets:list_", "List the assets that you may see."),
            describe=Entry("assets:describe", "Show an asset. A credential's values are never shown."),
            create=Entry("assets:create", "Create an asset, by default in your project."),
            update=Entry("assets:update", "Replace an asset's spec, a credential's values, or only the description."),
            delete=Entry("assets:delete", "Delete an asset that nothing uses."),
            volume=_group(
                "Share a project's claim with other projects, read-only.",
                list=Entry("assets:list_volumes", "List your data volumes, and those shared with you."),
                create=Entry("assets:create_volume", "Create a data volume from a project's claim, so as to share it."),
                share=Entry("assets:share", "Share a data volume with a project, a department or the cluster."),
                unshare=Entry("assets:share", "Stop sharing a data volume with a project, department or the cluster."),
                delete=Entry("assets:delete_volume", "Delete a data volume. The claim and its data stay."),
            ),
        ),
        "report": Entry("report:report", "Report GPU-hours, waits and cost."),
        "audit": Entry("audit:audit", "Show the audit log: who did what."),
        "usage": _group(
            "Read the history of who used what.",
            export=Entry("usage:export", "Print the finished workloads as CSV, a trace for `muster simulate`."),
        ),
    },
    "Run and try out Muster": {
        "demo": Entry("demo:demo", "Start the sandbox, show two teams sharing its GPUs, and leave it running."),
        "sandbox": _group(
            "Run Muster on this machine, on real servers with simulated nodes.",
            up=Entry("sandbox:up", "Start the sandbox, and return when it is ready."),
            down=Entry("sandbox:down", "Stop the sandbox. Its data stays for the next `up`."),
            status=Entry("sandbox:status", "Show the sandbox's processes and how to reach it."),
        ),
        "plan": Entry("plan:plan", "Schedule manifests offline, and show who starts, waits or is evicted."),
        "snapshot": Entry("plan:snapshot", "Save a cluster as manifests for `plan`."),
        "simulate": Entry("simulate:simulate", "Replay a trace of workloads under several policies."),
        "doctor": Entry("doctor:doctor", "Check an installation, and say how to fix what is wrong."),
        "serve": Entry("serve:serve", "Run one of Muster's services."),
    },
}

app = build_app(Entry(COMMANDS, "An open GPU scheduler and control plane for Kubernetes."), top=True)


def main() -> None:
    app()
