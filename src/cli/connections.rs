//! `joind connections`.

use clap::{Args, Subcommand};

use super::data_dir::DataDir;
use crate::access::OPEN_WORKSPACE;
use crate::catalog::{Catalog, ConnectionRow};
use crate::connections::Address;
use crate::model::{Code, Result, names};

#[derive(Args)]
pub struct ConnectionsFlags {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    data: DataDir,
}

#[derive(Subcommand)]
enum Action {
    /// Name a place that jobs may read
    Add {
        name: String,
        /// postgres://user:password@host/database, s3://bucket/prefix, file:///folder or https://host/prefix; - reads
        /// it from standard input
        url: String,
        /// Whose jobs may use it
        #[arg(long, default_value = OPEN_WORKSPACE)]
        workspace: String,
        /// Jobs may also write there, with send_to
        #[arg(long)]
        write: bool,
    },
    /// List each connection's name, workspace, rights and address
    List {
        /// [default: all]
        #[arg(long)]
        workspace: Option<String>,
    },
    /// Remove a connection; what it leads to stays as it is
    Remove {
        name: String,
        #[arg(long, default_value = OPEN_WORKSPACE)]
        workspace: String,
    },
}

async fn add(catalog: &Catalog, mut row: ConnectionRow) -> Result<()> {
    names::check(&row.name, Code::InvalidRequest)?;
    names::check(&row.workspace, Code::InvalidRequest)?;
    if row.url == "-" {
        row.url = std::io::read_to_string(std::io::stdin())?.trim().into();
    }
    if !Address::parse(&row.url)?.can_be_written() && row.may_write {
        return Err(Code::InvalidRequest.because("A web server is never written to. Leave --write out."));
    }
    if !catalog.add_connection(&row).await? {
        return Err(Code::NameTaken.because(format!(
            "A connection is called {} already. Remove it first, or choose another name.",
            row.name
        )));
    }
    Ok(())
}

pub async fn run(flags: ConnectionsFlags) -> Result<()> {
    let catalog = flags.data.catalog().await?;
    match flags.action {
        Action::Add {
            name,
            url,
            workspace,
            write,
        } => {
            add(
                &catalog,
                ConnectionRow {
                    workspace,
                    name,
                    url,
                    may_write: write,
                },
            )
            .await?
        }
        Action::List { workspace } => {
            for row in catalog.connections(workspace.as_deref()).await? {
                let rights = if row.may_write { "read-write" } else { "read-only" };
                println!(
                    "{}\t{}\t{rights}\t{}",
                    row.name,
                    row.workspace,
                    Address::parse(&row.url)?.shown()
                );
            }
        }
        Action::Remove { name, workspace } => {
            if !catalog.remove_connection(&workspace, &name).await? {
                return Err(Code::NotFound.because(
                    "There is no such connection. joind connections list shows them, with their workspaces.",
                ));
            }
        }
    }
    catalog.close().await;
    Ok(())
}
