//! Compare-and-swap on a key, such that of two racing writes only one lands.
//!
//! A replicated bucket can get a write while another to the same key is still in flight. From NATS
//! 2.11 it refuses the second with an error of its own. Debian 12's NATS 2.9 takes both.

use std::error::Error;
use std::time::Duration;

use async_nats::jetstream::context::PublishError;
use async_nats::jetstream::kv::Store;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{HeaderMap, header};
use fangate_cluster::internal::Session;
use tokio::time::sleep;

use super::Failure;

/// How long a write that met another in flight gives that one to land.
const IN_FLIGHT_PAUSE: Duration = Duration::from_millis(2);

/// Writes `value` if the key is at `revision`, which is 0 for a key without a value. Returns the
/// new revision, or `None` if another write came first.
pub(super) async fn swap(
    session: &Session,
    bucket: &Store,
    key: &str,
    value: Vec<u8>,
    revision: u64,
) -> Result<Option<u64>, Failure> {
    let mut headers = HeaderMap::new();
    headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, revision.to_string());
    let is_replicated = bucket.stream.cached_info().config.num_replicas > 1;
    // With this header, two writes over one revision have the same id, and NATS drops the second as
    // a duplicate. NATS checks revision 0 soundly without it.
    if is_replicated && revision > 0 && !session.client.is_server_compatible(2, 10, 0) {
        headers.insert(header::NATS_MESSAGE_ID, format!("over-{revision}"));
    }
    let subject = format!("{}{key}", bucket.put_prefix.as_ref().unwrap_or(&bucket.prefix));
    match session.jetstream.publish_with_headers(subject, headers, value.into()).await?.await {
        Ok(ack) if ack.duplicate => Ok(None),
        Ok(ack) => Ok(Some(ack.sequence)),
        Err(error) if has_code(&error, ErrorCode::STREAM_WRONG_LAST_SEQUENCE) => Ok(None),
        Err(error) if has_code(&error, ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT) => {
            sleep(IN_FLIGHT_PAUSE).await;
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

fn has_code(error: &PublishError, code: ErrorCode) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    cause.is_some_and(|cause| cause.error_code() == code)
}
