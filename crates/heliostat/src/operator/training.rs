//! The Training Operator's flags.

use model::kind::Kind;

#[derive(clap::Args)]
#[group(id = "training")]
pub struct Args {}

impl Args {
    /// Also applies what else these flags say to `options`.
    pub fn apply(self, options: &mut operator::Options) -> anyhow::Result<()> {
        options.kinds.retain(|kind: &Kind| kind.is_workload());
        Ok(())
    }
}
