use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::view::has_been_issued;

use crate::read::api::Conditions;
use crate::read::json::decode;

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("certificate-pending"),
    title: "cert-manager has not issued a certificate",
    text: "\
A cluster with `tlsOptions` gets no pods until cert-manager has issued the certificates for its
head and its workers. One of these Certificates has not been issued after a minute. The summary
quotes cert-manager's message. If the Certificate has no status, cert-manager's CRDs are installed
but its controller is probably not running.",
};

const GRACE_SECONDS: i64 = 60;

fn check(ctx: &Context) -> Vec<Finding> {
    let children = ctx.ray.lifecycle.iter().flat_map(|lifecycle| lifecycle.children);
    let mut certificates =
        children.filter(|(kind, _)| *kind == Kind::CERTIFICATE).map(|(_, it)| it);
    let overdue = certificates.find(|it| {
        !has_been_issued(it) && ctx.has_elapsed(it.meta.creation_timestamp, GRACE_SECONDS)
    });
    let finding = overdue.map(|certificate| {
        let (name, status) =
            (&certificate.meta.name, serde_json::Value::from(certificate.status_json()));
        let message = decode::<Conditions>(&status)
            .conditions
            .first()
            .map_or("cert-manager has not looked at it", |it| it.message);
        let fix = "Check that cert-manager is running, and read the Certificate's Events:"
            .to_owned()
            + &ctx.kubectl(format!("describe certificate {name}"));
        ctx.finding(
            PAGE,
            Severity::Error,
            format!("Certificate {name} has not been issued: {message}"),
            fix,
        )
    });
    finding.into_iter().collect()
}
