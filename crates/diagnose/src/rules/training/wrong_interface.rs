use model::diagnosis::Code;

use crate::context::Context;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("wrong-interface"),
    title: "gloo or NCCL uses the wrong network interface",
    text: "\
The rank that failed first did not find the interface that `GLOO_SOCKET_IFNAME` or
`NCCL_SOCKET_IFNAME` names, or chose an interface from which its peers cannot be reached. A pod
usually has only `eth0`, whatever its node's interfaces are called.",
};

const FIX: &str = "Set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME to an interface that every pod \
                   has, usually eth0, or remove these variables.";

fn check(ctx: &Context) -> Vec<Finding> {
    let crash = ctx.first_rank_with(&[Fault::Interface]);
    let what = "has no usable network interface for its peers";
    Vec::from_iter(crash.map(|crash| crash.explained(ctx, PAGE, what, FIX)))
}
