"""The default policies: one for each route, on top of a few rules."""

from oslo_config import cfg
from oslo_policy import policy

from kdqn_daemon.api.routes import PREFIX, ROUTES, Access

DOCUMENT, RULES = "kdqn:openapi", "kdqn:rules"


def list_rules() -> list[policy.RuleDefault]:
    bases = [
        policy.RuleDefault(
            "kdqn:admin_project",
            # Keystone's is_admin_project is true of every project unless it is configured.
            "project_name:admin and project_domain_id:default",
            "The project whose readers may look.",
        ),
        policy.RuleDefault(Access.ACT, "role:admin", "Who may change anything, as in Nova."),
        policy.RuleDefault(
            Access.LOOK,
            f"rule:{Access.ACT} or (role:reader and rule:kdqn:admin_project)",
            "Who may see hosts, plans and every project's servers.",
        ),
        policy.RuleDefault(
            Access.OWN,
            f"rule:{Access.LOOK} or (role:member and project_id:%(project_id)s)",
            "Who may read the one sentence about a server.",
        ),
    ]
    described = [(r.policy, f"rule:{r.access}", r.summary, r.method, r.path) for r in ROUTES]
    described += [
        (DOCUMENT, "@", "Read the OpenAPI document.", "GET", "/openapi.json"),
        (RULES, "@", "List the policies that the token passes.", "GET", "/rules"),
    ]
    return bases + [
        policy.DocumentedRuleDefault(
            name, check, text, [{"method": method, "path": PREFIX + path}], scope_types=["project"]
        )
        for name, check, text, method, path in described
    ]


def enforcer(conf: cfg.ConfigOpts) -> policy.Enforcer:
    found = policy.Enforcer(conf)
    found.register_defaults(list_rules())
    found.load_rules()
    return found
