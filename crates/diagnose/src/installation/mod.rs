//! Checks the installation: the API server, the CRDs, webhooks, and the operator, whether Heliostat
//! or an upstream one.

mod coverage;
mod crashes;
mod crds;
mod deployment;
mod health;
mod logs;
mod operators;
mod presence;
mod rbac;
mod server;
#[cfg(test)]
mod tests;
mod webhooks;

pub use coverage::{Coverage, coverage};
pub use deployment::{Deployment, OperatorPod};
pub use health::WATCHES_FAILING;
use jiff::Timestamp;
use model::diagnosis::Code;
use model::kind::Kind;
use model::meta::Meta;
pub use operators::{KindFlags, Operator, Product};

use crate::context::Context;
use crate::{Catalog, Evidence, Finding, Page, QueryResults, Report};

pub(crate) const PAGES: [Page; 7] = [
    server::PAGE,
    crds::OUTDATED,
    crds::LEGACY,
    presence::ABSENT,
    presence::DUPLICATED,
    health::PAGE,
    logs::PAGE,
];

/// While one of these codes is reported as an error, workload statuses may be stale.
pub const OPERATOR_FAULTS: [Code; 4] = [
    Code::OPERATOR_ABSENT,
    Code::OPERATOR_DUPLICATED,
    Code::OPERATOR_FAILING,
    Code::OPERATOR_FORBIDDEN,
];

pub struct Installation<'a> {
    pub catalog: &'a Catalog,
    pub now: Timestamp,
    pub query_results: &'a QueryResults,
    /// The namespace to check, or `None` for all. Operators that neither run in it nor watch it are
    /// skipped.
    pub namespace: Option<&'a str>,
    /// The kinds that the API server does not serve.
    pub unserved: &'a [Kind],
    /// The kind and namespace of each workload.
    pub in_use: &'a [(Kind, &'a str)],
    pub operators: &'a [Operator],
    /// False if an operator may be running in a namespace that could not be listed.
    pub saw_all_operators: bool,
}

impl Installation<'_> {
    fn operators_of(&self, kind: Kind) -> impl Iterator<Item = &Operator> {
        self.operators_in_scope().filter(move |operator| operator.serves(kind))
    }

    fn operators_in_scope(&self) -> impl Iterator<Item = &Operator> {
        let is_concerned = |operator: &Operator, namespace| {
            operator.namespace == namespace || operator.covers(namespace)
        };
        self.operators
            .iter()
            .filter(move |operator| self.namespace.is_none_or(|it| is_concerned(operator, it)))
    }
}

/// A group of checks. `Coverage` reports each part as checked or not.
struct Part {
    name: &'static str,
    check: fn(&Installation, &Context) -> Vec<Finding>,
}

const OPERATOR: Part = Part {
    name: "the operator",
    check: |installation, ctx| {
        let failing = installation
            .operators_in_scope()
            .flat_map(|operator| health::check(operator, installation.catalog, ctx));
        failing.chain(presence::check(installation, ctx)).collect()
    },
};

/// Ordered so that causes come before their effects.
const PARTS: [Part; 5] = [
    Part {
        name: "the API server's version",
        check: |_, ctx| server::check(ctx).into_iter().collect(),
    },
    Part { name: "the CRDs", check: crds::check },
    OPERATOR,
    Part { name: "the operator's permissions", check: logs::check },
    Part { name: "admission webhooks", check: webhooks::check },
];

impl Part {
    fn run(&self, installation: &Installation) -> Report {
        let no_object = Meta::default();
        let evidence =
            Evidence::about(Kind::POD, &no_object, installation.now, installation.query_results);
        let ctx = Context::unbounded(&evidence);
        let findings = (self.check)(installation, &ctx);
        ctx.report(findings)
    }
}

pub fn diagnose(installation: &Installation) -> Report {
    let mut whole = Report::default();
    for report in PARTS.iter().map(|part| part.run(installation)) {
        whole.findings.extend(report.findings);
        whole.queries.extend(report.queries);
        whole.is_partial |= report.is_partial;
    }
    whole.findings.sort_by_key(|finding| finding.severity);
    whole
}
