//! kubectl's flags for choosing files.

use std::path::PathBuf;

use crate::cluster::namespace;

#[derive(clap::Args)]
pub struct FileArgs {
    /// A file, a folder, or - for standard input
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
}

impl FileArgs {
    pub fn read(&self) -> manifest::Input {
        manifest::read(&self.filename, self.recursive)
    }
}
