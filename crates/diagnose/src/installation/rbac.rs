//! Finds a permission that an operator lacks, from the denials in its log.

use model::diagnosis::Severity;
use model::kind::Kind;
use model::refusal::Denial;

use super::Operator;
use crate::context::Context;
use crate::query::Query;
use crate::rules::operator_forbidden;
use crate::{Catalog, Finding};

/// Reports an RBAC denial in the operator's log. The line may be old, so an access review checks
/// whether the denial still applies.
pub fn check(operator: &Operator, catalog: &Catalog, log: &str, ctx: &Context) -> Option<Finding> {
    // Match only the operator's own account. Its log may quote other denials, such as in a job's
    // output.
    let own = format!("is forbidden: User \"{}\" cannot ", operator.account);
    let line = log
        .lines()
        .rev()
        .map(|line| line.replace("\\\"", "\""))
        .find(|line| line.contains(&own))?;
    let Denial { user, verb, resource, group, namespace } =
        Denial::parse(&line[line.find(&own)?..])?;
    // These values go into commands that the user may paste into a shell.
    let is_word = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./".contains(&byte))
    };
    if ![verb, resource, group, namespace].into_iter().all(is_word) {
        return None;
    }
    let [user, verb, group, resource, namespace] =
        [user, verb, group, resource, namespace].map(str::to_owned);

    let (plural, part) = resource
        .split_once('/')
        .map_or((&*resource, String::new()), |(it, part)| (it, format!("/{part}")));
    let qualified = format!("{plural}{}{group}{part}", if group.is_empty() { "" } else { "." });
    let verbs = if matches!(&*verb, "list" | "watch") { "list,watch" } else { &verb };
    let (scope, role) = if namespace.is_empty() {
        (String::new(), "clusterrole")
    } else {
        (format!(" -n {namespace}"), "role")
    };
    let (name, account) = (
        format!("{}-{verb}-{plural}", operator.name),
        user.trim_start_matches("system:serviceaccount:"),
    );
    let fix = if is_safe_to_grant(catalog, &verb, plural, &part) {
        format!(
            "If {account} is your operator's service account, grant it only this permission:\n\
             kubectl{scope} create {role} {name} --verb={verbs} --resource={qualified}\n\
             kubectl{scope} create {role}binding {name} --{role}={name} --serviceaccount={account}"
        )
    } else {
        format!(
            "Compare the roles of {account} with those in the operator's release before you grant \
             this permission."
        )
    };
    let summary = format!("{} may not {verb} {qualified}", operator.product);
    let severity = match ctx.query(Query::Access { user, verb, group, resource, namespace })? {
        Ok(allowed) if *allowed == true => return None,
        Ok(_) => Severity::Error,
        Err(_) => Severity::Warning,
    };
    let finding =
        Finding::new(operator_forbidden::PAGE.code, severity, operator.subject(), summary, fix);
    Some(finding.with_evidence([format!("log: {line}")]))
}

/// Whether it is safe to suggest a command that grants this permission. Anyone who can create a
/// Deployment can forge the log, so permissions that would allow privilege escalation are left out.
fn is_safe_to_grant(catalog: &Catalog, verb: &str, plural: &str, part: &str) -> bool {
    let is_child = catalog.all_kinds().any(|kind| kind.plural() == plural && kind != Kind::SECRET);
    (is_child || matches!(plural, "endpoints" | "endpointslices" | "events" | "leases"))
        && matches!(part, "" | "/status" | "/finalizers")
        && matches!(
            verb,
            "get"
                | "list"
                | "watch"
                | "create"
                | "update"
                | "patch"
                | "delete"
                | "deletecollection"
        )
}
