//! Who may do what: API keys, signed links, and the secrets that both and webhooks rest on.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};

use crate::catalog::Catalog;
use crate::model::dataset::now;
use crate::model::view::ViewKey;
use crate::model::{Code, Error, Result, names};

/// The workspace of a server without keys.
pub const OPEN_WORKSPACE: &str = "default";
const CHANGES_FILE: &str = "keys-changed";
/// In case a process ended between changing a key and saying so.
const KNOWN_KEYS_LIFE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Caller {
    pub workspace: String,
    pub read_only: bool,
    /// Empty on a server without keys.
    pub key_id: String,
    /// Where the key reaches only some views.
    pub view_key: Option<Arc<ViewKey>>,
}

impl Caller {
    /// Anyone, while the server [is open](Access::is_open).
    pub fn anonymous() -> Self {
        Self {
            workspace: OPEN_WORKSPACE.into(),
            read_only: false,
            key_id: String::new(),
            view_key: None,
        }
    }
}

pub struct Access {
    catalog: Arc<Catalog>,
    secret: String,
    has_keys: AtomicBool,
    /// A byte is added to it after each change to the keys, by whichever process made that.
    changes: PathBuf,
    known: Mutex<KnownKeys>,
}

/// What the catalog has said of the keys, so that a request need not ask it.
#[derive(Default)]
struct KnownKeys {
    /// The length of the file of changes before it was asked, and the time.
    since: Option<(u64, Instant)>,
    has_none: bool,
    /// By the key's hash.
    callers: HashMap<String, Caller>,
}

fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::internal)
}

pub fn digest(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Sha256::digest(bytes))
}

pub fn mac(key: &[u8], message: &str) -> Hmac<Sha256> {
    Hmac::<Sha256>::new_from_slice(key)
        .expect("HMAC takes a key of any length")
        .chain_update(message)
}

impl Access {
    pub async fn new(catalog: Arc<Catalog>, data_dir: &Path) -> Result<Self> {
        let secret = catalog
            .setting("secret", &BASE64_STANDARD.encode(random::<32>()?))
            .await?;
        Ok(Self {
            catalog,
            secret,
            has_keys: AtomicBool::new(false),
            changes: data_dir.join(CHANGES_FILE),
            known: Mutex::default(),
        })
    }

    fn note_change(&self) -> Result<()> {
        Ok(File::options()
            .create(true)
            .append(true)
            .open(&self.changes)?
            .write_all(b".")?)
    }

    /// What is known, once all that may be outdated has been dropped.
    fn known(&self) -> MutexGuard<'_, KnownKeys> {
        let changes = std::fs::metadata(&self.changes).map_or(0, |file| file.len());
        let mut known = self.known.lock();
        if !known
            .since
            .is_some_and(|(seen, time)| seen == changes && time.elapsed() < KNOWN_KEYS_LIFE)
        {
            *known = KnownKeys {
                since: Some((changes, Instant::now())),
                ..KnownKeys::default()
            };
        }
        known
    }

    /// Asks the catalog, and notes its answer unless the keys may have changed meanwhile.
    async fn learn<T>(
        &self,
        question: impl Future<Output = Result<T>>,
        note: impl FnOnce(&mut KnownKeys, &T),
    ) -> Result<T> {
        let before = self.known().since;
        let answer = question.await?;
        let mut known = self.known();
        if known.since == before {
            note(&mut known, &answer);
        }
        Ok(answer)
    }

    /// Returns whether there is such a key.
    pub async fn revoke_key(&self, id: &str) -> Result<bool> {
        let is_revoked = self.catalog.revoke_key(id).await?;
        self.note_change().map(|()| is_revoked)
    }

    /// Returns the new key's id, and the key.
    pub async fn create_key(
        &self,
        workspace: &str,
        read_only: bool,
        view_key: Option<&ViewKey>,
    ) -> Result<(String, String)> {
        names::check(workspace, Code::InvalidRequest)?;
        let id = format!("{:012x}", u64::from_le_bytes(random()?) >> 16);
        let key = format!("jk_{id}_{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?));
        self.catalog
            .add_key(&id, &digest(key.as_bytes()), workspace, read_only, view_key)
            .await?;
        self.note_change()?;
        Ok((id, key))
    }

    /// Whether no key was ever made. Another process may make the first at any time.
    pub async fn is_open(&self) -> Result<bool> {
        if self.has_keys.load(Relaxed) {
            return Ok(false);
        }
        if self.known().has_none {
            return Ok(true);
        }
        let has_keys = self
            .learn(self.catalog.has_keys(), |known, has_keys| known.has_none = !has_keys)
            .await?;
        Ok(!(self.has_keys.fetch_or(has_keys, Relaxed) || has_keys))
    }

    /// For a server that is not [open](Self::is_open).
    pub async fn by_key(&self, key: Option<&str>) -> Result<Caller> {
        let refused = |why: &str| {
            Code::Unauthorized.because(format!(
                "{why} Send Authorization: Bearer KEY; joind keys create makes one."
            ))
        };
        let hash = digest(key.ok_or_else(|| refused("This server needs a key."))?.as_bytes());
        let known = self.known().callers.get(&hash).cloned();
        if let Some(caller) = known {
            return Ok(caller);
        }
        let question = async {
            let key = self.catalog.key_by_hash(&hash).await?;
            let key = key.ok_or_else(|| refused("The key is unknown or revoked."))?;
            Ok(Caller {
                view_key: key.view_key()?.map(Arc::new),
                workspace: key.workspace,
                read_only: key.read_only,
                key_id: key.id,
            })
        };
        self.learn(question, |known, caller| {
            drop(known.callers.insert(hash.clone(), caller.clone()))
        })
        .await
    }

    fn link_mac(&self, resource: &str, key_id: &str, expiry: &str) -> Hmac<Sha256> {
        mac(self.secret.as_bytes(), &format!("link\n{resource}\n{key_id}\n{expiry}"))
    }

    /// A token that lets anyone read `resource`, for `ttl` or until the caller's key is revoked.
    pub fn sign(&self, caller: &Caller, resource: &str, ttl: Duration) -> (String, DateTime<Utc>) {
        let expires_at = now() + ttl;
        let expiry = expires_at.timestamp_millis().to_string();
        let signature =
            BASE64_URL_SAFE_NO_PAD.encode(self.link_mac(resource, &caller.key_id, &expiry).finalize().into_bytes());
        (format!("{}.{expiry}.{signature}", caller.key_id), expires_at)
    }

    pub async fn by_token(&self, token: &str, resource: &str) -> Result<Caller> {
        let refused = || Code::Unauthorized.because("The link is altered, expired or revoked. Ask for a new one.");
        let [key_id, expiry, signature] = token.split('.').collect::<Vec<_>>()[..] else {
            return Err(refused());
        };
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).map_err(|_| refused())?;
        self.link_mac(resource, key_id, expiry)
            .verify_slice(&signature)
            .map_err(|_| refused())?;
        expiry
            .parse()
            .ok()
            .filter(|expiry: &i64| *expiry > now().timestamp_millis())
            .ok_or_else(refused)?;
        match self.catalog.key_by_id(key_id).await? {
            Some(key) => Ok(Caller {
                view_key: key.view_key()?.map(Arc::new),
                workspace: key.workspace,
                read_only: true,
                key_id: key.id,
            }),
            None if !key_id.is_empty() => Err(refused()),
            None => match self.is_open().await? {
                true => Ok(Caller::anonymous()),
                false => self.by_key(None).await,
            },
        }
    }

    /// The key that signs a workspace's webhooks.
    pub fn webhook_secret(&self, workspace: &str) -> Vec<u8> {
        mac(self.secret.as_bytes(), &format!("webhook\n{workspace}"))
            .finalize()
            .into_bytes()
            .to_vec()
    }
}
