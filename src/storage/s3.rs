//! The settings that every client of S3 has.

use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

/// S3 takes 10,000 parts, of at least 5 MiB each.
const MAX_PARTS: u64 = 9_000;
const MIN_PART_BYTES: u64 = 5 << 20;
/// A request that stalls is given up after this, unless `AWS_TIMEOUT` says otherwise.
const REQUEST_TIMEOUT: &str = "20s";

/// `retry_timeout` must be longer than a request's timeout, or one that stalls is never tried again.
pub fn builder(bucket: &str, max_retries: usize, retry_timeout: Duration) -> AmazonS3Builder {
    let backoff = BackoffConfig {
        max_backoff: Duration::from_secs(3),
        ..BackoffConfig::default()
    };
    let timeout = std::env::var("AWS_TIMEOUT").unwrap_or(REQUEST_TIMEOUT.into());
    AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(RetryConfig {
            backoff,
            max_retries,
            retry_timeout,
        })
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), timeout)
}

/// The size of the parts in which a file of this size is sent.
pub fn part_bytes(file_bytes: u64) -> u64 {
    (file_bytes / MAX_PARTS).max(MIN_PART_BYTES)
}
