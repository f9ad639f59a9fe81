//! `joind backup`: a data directory that has what a server had at one moment, and needs nothing else.
//!
//! Stored files never change. So it is enough that the server removes none, while the catalog is read in one
//! transaction and the files that it names are copied.

mod staging;

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use uuid::Uuid;

use self::staging::Staging;
use super::check;
use super::data_dir::{DataDir, SharedStorage};
use crate::catalog::{self, Snapshot};
use crate::datasets::resumable;
use crate::files;
use crate::model::error::counted;
use crate::model::{Code, Result};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Store;

#[derive(Args)]
pub struct BackupFlags {
    /// A new or empty folder, which becomes a data directory
    folder: PathBuf,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    shared: SharedStorage,
}

/// Returns false where the upload has ended since the snapshot. It may also have grown, and only `length` is taken.
fn copy_upload(from: &Path, to: &Path, length: u64) -> Result<bool> {
    let source = match File::open(from) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        opened => opened?,
    };
    let mut copy = File::create_new(to)?;
    if std::io::copy(&mut source.take(length), &mut copy)? < length {
        fs::remove_file(to)?;
        return Ok(false);
    }
    copy.sync_all()?;
    Ok(true)
}

async fn copy_uploads(snapshot: &Snapshot, data_dir: &Path, backup: &Path, stop: &Stop) -> Result<()> {
    fs::create_dir(backup.join(resumable::FOLDER))?;
    for (id, received) in snapshot.uploads().await? {
        stop.check()?;
        let [from, to] = [data_dir, backup].map(|folder| folder.join(resumable::FOLDER).join(&id));
        if !off_thread(move || copy_upload(&from, &to, received as u64)).await? {
            snapshot.remove_upload(&id).await?;
        }
    }
    Ok(())
}

/// Takes each file from the first of `sources` that has it.
fn copy_files(named: &[Uuid], sources: &[Arc<Store>], backup: &Arc<Store>, stop: &Stop) -> Result<()> {
    'files: for file in named {
        stop.check()?;
        for source in sources {
            if source.exists(*file, stop)? {
                backup.copy_from(source, *file, stop)?;
                continue 'files;
            }
        }
        return Err(Code::StorageDamaged.because(format!(
            "The stored file {file} is missing. Pass the server's --storage, if it has one. \
             Otherwise delete what joind check names as damaged."
        )));
    }
    Ok(())
}

async fn copy(flags: &BackupFlags, staging: &Staging, stop: &Stop) -> Result<()> {
    let (data_dir, backup) = (flags.data.path(), staging.data());
    let _pause = files::pause_removal(data_dir)?;
    let unfinished = staging.scratch().join("snapshot");
    let snapshot = Snapshot::take(data_dir, &unfinished).await?;
    // The server may remove these at any time, so they go first.
    copy_uploads(&snapshot, data_dir, &backup, stop).await?;
    let named = snapshot.files().await?;
    let instance = snapshot.detach().await?;
    snapshot.close().await;

    let mut sources = vec![Store::open(data_dir, None, None)?];
    if let Some(instance) = instance
        && let Some(address) = flags.shared.folder(&instance)?
    {
        sources.push(Store::open(data_dir, Some(&address), None)?);
    }
    let (store, stop) = (Store::open(&backup, None, None)?, stop.clone());
    off_thread(move || copy_files(&named, &sources, &store, &stop)).await?;
    Ok(fs::rename(unfinished, backup.join(catalog::FILE_NAME))?)
}

async fn back_up(flags: &BackupFlags, stop: &Stop) -> Result<check::Tally> {
    if !flags.data.path().join(catalog::FILE_NAME).exists() {
        return Err(Code::Unavailable.because(format!(
            "{} has no {}. Pass the server's --data-dir.",
            flags.data.path().display(),
            catalog::FILE_NAME
        )));
    }
    let staging = Staging::new(&flags.folder)?;
    copy(flags, &staging, stop).await?;
    // A backup of damaged files would in time take the place of the last good one.
    let (backup, scratch) = (staging.data(), staging.scratch());
    let tally = stop.until_requested(check::examine(&backup, None, &scratch)).await?;
    if let Some(fault) = tally.faults.first() {
        return Err(Code::StorageDamaged.because(fault.clone()));
    }
    staging.publish()?;
    Ok(tally)
}

pub async fn run(flags: BackupFlags) -> Result<()> {
    let stop = Stop::default();
    let mut work = std::pin::pin!(back_up(&flags, &stop));
    let done = tokio::select! {
        biased;
        signalled = super::stop_signal() => {
            signalled?;
            stop.request(Code::Unavailable.because("A signal stopped it. Run it again."));
            work.await
        }
        done = &mut work => done,
    };
    let folder = flags.folder.display();
    let tally = done.map_err(|error| match error.code() {
        Code::StorageFull => Code::StorageFull.because(format!(
            "No backup was made: the disk of {folder} is full. Make room, or name another folder."
        )),
        _ => error.within("No backup was made"),
    })?;
    println!(
        "{folder} has the backup: the catalog, and {} of {} together.",
        counted(tally.files as u64, ["file", "files"]),
        bytesize::ByteSize(tally.bytes)
    );
    Ok(())
}
