//! `heliostat completions`

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "heliostat", &mut script);
    print(&String::from_utf8_lossy(&script))
}
