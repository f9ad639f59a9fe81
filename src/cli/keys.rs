//! `joind keys`.

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Subcommand};

use super::data_dir::DataDir;
use crate::access::{Access, OPEN_WORKSPACE};
use crate::model::{Code, Result};

#[derive(Args)]
pub struct KeysFlags {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    data: DataDir,
}

#[derive(Subcommand)]
enum Action {
    /// Make a key, and print it this once
    Create {
        /// Whose datasets and jobs the key reaches; what was made before the first key is in "default"
        #[arg(long)]
        workspace: String,
        /// It can read, make links and plans, and call /v1/join
        #[arg(long)]
        read_only: bool,
    },
    /// List each key's id, workspace, rights, age and state
    List,
    /// Revoke a key, and the links that were made with it
    Revoke {
        /// The key's id, or the key
        id: String,
    },
    /// Print the secret that signs a workspace's webhooks
    WebhookSecret {
        #[arg(long, default_value = OPEN_WORKSPACE)]
        workspace: String,
    },
}

pub async fn run(flags: KeysFlags) -> Result<()> {
    let catalog = flags.data.catalog().await?;
    let access = Access::new(catalog.clone(), flags.data.path()).await?;
    match flags.action {
        Action::Create { workspace, read_only } => {
            let (id, key) = access.create_key(&workspace, read_only).await?;
            eprintln!("Made the key {id} for the workspace {workspace}. It is shown only now.");
            println!("{key}");
        }
        Action::List => {
            for key in catalog.keys().await? {
                let rights = if key.read_only { "read-only" } else { "read-write" };
                let state = if key.revoked { "revoked" } else { "active" };
                println!(
                    "{}\t{}\t{rights}\t{:?}\t{state}",
                    key.id,
                    key.workspace,
                    key.created_at()
                );
            }
        }
        Action::Revoke { id } => {
            if !access.revoke_key(id.split('_').nth(1).unwrap_or(&id)).await? {
                return Err(Code::NotFound.because("There is no such key. joind keys list shows the ids."));
            }
        }
        Action::WebhookSecret { workspace } => {
            println!("whsec_{}", BASE64_STANDARD.encode(access.webhook_secret(&workspace)))
        }
    }
    catalog.close().await;
    Ok(())
}
