//! `heliostat ui` and `heliostat dashboard`, which each serve a page on loopback.

use tempfile::NamedTempFile;

use crate::cluster::{ClusterArgs, ScopeArgs, WorkloadArgs};
use crate::operator::Flags;
use crate::output::print;

#[derive(clap::Args)]
struct ServerArgs {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "PORT", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Only print the URL
    #[arg(long)]
    no_browser: bool,
}

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("The namespace [default: all that you may list, or else the context's]")))]
pub struct UiArgs {
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
pub struct DashboardArgs {
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn ui(args: UiArgs) -> anyhow::Result<()> {
    let api = args.cluster.connect().await?;
    let scopes = match args.scope.is_given() {
        true => vec![args.scope.resolve(&api)],
        false => vec![None, args.scope.resolve(&api)],
    };
    args.server.open(ui::serve_page(api, scopes, &Flags, args.server.port).await?).await
}

pub async fn dashboard(args: DashboardArgs) -> anyhow::Result<()> {
    let (api, key, live) = args.workload.find().await?;
    args.server.open(ui::forward_dashboard(api, key, live, args.server.port, false).await?).await
}

impl ServerArgs {
    async fn open(&self, server: ui::Server) -> anyhow::Result<()> {
        print(&format!("{}\n", server.url))?;
        let page = (!self.no_browser).then(|| show(&server.url));
        if matches!(page, Some(Err(_))) {
            eprintln!("Cannot start a browser. Open that URL yourself.");
        }
        eprintln!("Press Ctrl-C to stop.");
        tokio::select! {
            finished = server.finished() => finished,
            interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        }
    }
}

/// Other users can read a browser's arguments, so the URL and its token are in a private file.
fn show(url: &str) -> std::io::Result<NamedTempFile> {
    let page = NamedTempFile::with_suffix(".html")?;
    std::fs::write(&page, format!(r#"<meta http-equiv="refresh" content="0;url={url}">"#))?;
    open::that_detached(page.path()).map(|()| page)
}
