//! `joind keys`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Subcommand};

use super::data_dir::DataDir;
use crate::access::{Access, OPEN_WORKSPACE};
use crate::model::error::quoted;
use crate::model::view::ViewKey;
use crate::model::{Code, Result, names};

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
        /// It can read, make links and plans, and call /v1/join and views
        #[arg(long)]
        read_only: bool,
        /// It reaches /content and /call of this view, and nothing else; may be repeated
        #[arg(long = "view", value_name = "NAME")]
        views: Vec<String>,
        /// Fixes a parameter, which each of its views must use; may be repeated
        #[arg(long = "param", value_name = "NAME=VALUE", requires = "views")]
        params: Vec<String>,
    },
    /// List each key's id, workspace, rights, age and state, and any views and fixed parameters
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

fn view_key(views: Vec<String>, params: &[String]) -> Result<Option<ViewKey>> {
    let mut fixed = BTreeMap::new();
    for param in params {
        let refuse = |why: &str| Err(Code::InvalidRequest.because(format!("--param {} {why}", quoted(param))));
        let Some((name, value)) = param.split_once('=').filter(|(name, _)| !name.is_empty()) else {
            return refuse("needs a name and a value, as in tenant=7.");
        };
        if fixed.insert(name.to_owned(), value.to_owned()).is_some() {
            return refuse("repeats a name. Give each once.");
        }
    }
    for view in &views {
        names::check(view, Code::InvalidRequest)?;
    }
    Ok((!views.is_empty()).then(|| ViewKey {
        views: views.into_iter().collect(),
        params: fixed,
    }))
}

/// Each view and each fixed parameter, after a tab.
fn bounds(key: &ViewKey) -> String {
    let views = key.views.iter().map(|view| format!("\tview={view}"));
    let params = (key.params.iter()).map(|(name, value)| format!("\tparam.{name}={}", value.escape_debug()));
    views.chain(params).collect()
}

pub async fn run(flags: KeysFlags) -> Result<()> {
    let catalog = flags.data.catalog().await?;
    let access = Access::new(catalog.clone(), flags.data.path()).await?;
    match flags.action {
        Action::Create {
            workspace,
            read_only,
            views,
            params,
        } => {
            let view_key = view_key(views, &params)?;
            let read_only = read_only || view_key.is_some();
            let (id, key) = access.create_key(&workspace, read_only, view_key.as_ref()).await?;
            eprintln!("Made the key {id} for the workspace {workspace}. It is shown only now.");
            println!("{key}");
        }
        Action::List => {
            for key in catalog.keys().await? {
                let (rights, bounds) = match key.view_key() {
                    Ok(Some(view_key)) => ("views", bounds(&view_key)),
                    Ok(None) if key.read_only => ("read-only", String::new()),
                    Ok(None) => ("read-write", String::new()),
                    Err(_) => ("damaged", String::new()),
                };
                let state = if key.revoked { "revoked" } else { "active" };
                println!(
                    "{}\t{}\t{rights}\t{:?}\t{state}{bounds}",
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
