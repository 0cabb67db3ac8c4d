//! Opens the cluster's two buckets, and creates those that are missing.
//!
//! Both are in memory: the gateways hold the truth, and write it again whenever it is lost.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::kv::Store;
use async_nats::jetstream::stream::{Config, DiscardPolicy, StorageType};
use fangate_cluster::internal::{ENTRY_LIFE, Session};

use super::{Failure, Profile, REFRESH_PERIOD};

/// A kibibyte for each of the 4,096 entries that a list of gateways can have.
const GATEWAYS_BYTES: usize = 4 << 20;

struct Bucket {
    name: String,
    max_age: Duration,
    replicas: usize,
    /// Only for an account that requires a size, since NATS sets all of it aside.
    max_bytes: usize,
}

/// The bucket of users, and that of gateways.
pub(super) async fn open(session: &Session, profile: &Profile) -> Result<(Store, Store), Failure> {
    let users = Bucket {
        name: format!("{}-users", session.cluster),
        max_age: profile.route_memory.max(REFRESH_PERIOD * 2) + REFRESH_PERIOD,
        replicas: profile.replicas,
        max_bytes: profile.bucket_bytes,
    };
    let gateways = Bucket {
        name: session.gateways_bucket(),
        max_age: ENTRY_LIFE,
        replicas: profile.replicas,
        max_bytes: profile.bucket_bytes.min(GATEWAYS_BYTES),
    };
    Ok((users.open(session).await?, gateways.open(session).await?))
}

pub(super) fn warn_of_single_replica(bucket: &Store) {
    let info = bucket.stream.cached_info();
    let is_clustered = info.cluster.as_ref().is_some_and(|cluster| cluster.name.is_some());
    if is_clustered && info.config.num_replicas == 1 {
        tracing::warn!(
            bucket = bucket.name,
            "this bucket has one replica on a clustered NATS, and is lost whenever that server \
             stops; set `nats_replicas = 3` on every gateway, and then delete the bucket"
        );
    }
}

impl Bucket {
    async fn open(&self, session: &Session) -> Result<Store, Failure> {
        if let Ok(store) = session.jetstream.get_key_value(&self.name).await {
            return Ok(store);
        }
        let created = self.create(session).await;
        // Another gateway, with other settings, may have been quicker.
        match session.jetstream.get_key_value(&self.name).await {
            Ok(store) => Ok(store),
            Err(error) => Err(created.err().unwrap_or(error.into())),
        }
    }

    /// The client's `create_key_value` cannot read the account of NATS 2.9, so this makes the
    /// stream that a bucket is.
    async fn create(&self, session: &Session) -> Result<(), Failure> {
        let Self { name, max_age, replicas, max_bytes } = self;
        let mut config = Config {
            name: format!("KV_{name}"),
            subjects: vec![format!("$KV.{name}.>")],
            storage: StorageType::Memory,
            num_replicas: *replicas,
            max_age: *max_age,
            max_messages_per_subject: 1,
            discard: DiscardPolicy::New,
            allow_direct: true,
            allow_rollup: true,
            deny_delete: true,
            ..Config::default()
        };
        match session.jetstream.create_stream(config.clone()).await {
            Ok(_) => return Ok(()),
            Err(error) if requires_size(&error) => config.max_bytes = *max_bytes as i64,
            Err(error) => return Err(error.into()),
        }
        match session.jetstream.create_stream(config).await {
            Ok(_) => Ok(()),
            Err(error) => Err(format!(
                "cannot create {name} with {max_bytes} bytes, which `nats_bucket_bytes` sets: {error}"
            )
            .into()),
        }
    }
}

fn requires_size(error: &CreateStreamError) -> bool {
    matches!(error.kind(), CreateStreamErrorKind::JetStream(error)
        if error.error_code() == ErrorCode::STREAM_MAX_BYTES_REQUIRED)
}
