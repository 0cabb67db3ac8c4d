//! Opens the cluster's two buckets, and creates those that are missing.
//!
//! Both are in memory: the gateways hold the truth, and write it again whenever it is lost.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::kv::Store;
use async_nats::jetstream::stream::{Config, DiscardPolicy, StorageType};
use fangate_cluster::internal::{ENTRY_LIFE, Session};
use tokio::time::sleep;

use super::{Failure, Profile, REFRESH_PERIOD};

/// A kibibyte for each of the 4,096 entries that a list of gateways can have.
const GATEWAYS_BYTES: usize = 4 << 20;
/// The fewest replicas that outlast the loss of a server. Two would need both.
const QUORUM_REPLICAS: usize = 3;
const FIRST_REPLICATION_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_REPLICATION_PAUSE: Duration = Duration::from_secs(300);

struct Bucket {
    name: String,
    max_age: Duration,
    /// The number of replicas. With `None` it depends on the size of the NATS cluster.
    replicas: Option<usize>,
    /// The bucket's size. It is set only if the NATS account requires one, since NATS sets all of
    /// it aside.
    max_bytes: usize,
}

/// Returns the bucket of users and the bucket of gateways, in that order.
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

/// On a clustered NATS, raises each bucket that has one replica to three, as soon as there are
/// servers for them. A bucket has one if it was made while a server was down, or before NATS was a
/// cluster.
pub(super) async fn replicate(
    session: &Session,
    profile: &Profile,
    buckets: [&Store; 2],
) -> Infallible {
    let is_exposed = |bucket: &&Store| {
        is_clustered(session) && bucket.stream.cached_info().config.num_replicas == 1
    };
    for bucket in buckets.into_iter().filter(is_exposed) {
        if profile.replicas.is_some() {
            tracing::warn!(
                bucket = bucket.name,
                "this bucket has one replica on a clustered NATS, and is lost whenever that server \
                 stops; leave `nats_replicas` out, and it gets three"
            );
            continue;
        }
        let mut pause = FIRST_REPLICATION_PAUSE;
        while let Err(error) = add_replicas(session, bucket).await {
            tracing::warn!(
                bucket = bucket.name,
                %error,
                "cannot give this bucket three replicas, so it is lost whenever its server stops; \
                 if NATS has fewer servers on purpose, set `nats_replicas = 1`"
            );
            sleep(pause).await;
            pause = LONGEST_REPLICATION_PAUSE.min(pause * 2);
        }
    }
    std::future::pending().await
}

async fn add_replicas(session: &Session, bucket: &Store) -> Result<(), Failure> {
    // An operator or another gateway may have changed the bucket since it was opened.
    let config = bucket.stream.get_info().await?.config;
    if config.num_replicas == 1 {
        session.jetstream.update_stream(Config { num_replicas: QUORUM_REPLICAS, ..config }).await?;
    }
    Ok(())
}

fn is_clustered(session: &Session) -> bool {
    session.client.server_info().cluster.is_some()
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

    async fn create(&self, session: &Session) -> Result<(), Failure> {
        // NATS does not tell an ordinary user how many servers it has, but refuses too many replicas.
        if self.replicas.is_none()
            && is_clustered(session)
            && self.create_with(session, QUORUM_REPLICAS).await.is_ok()
        {
            return Ok(());
        }
        self.create_with(session, self.replicas.unwrap_or(1)).await
    }

    /// The client's `create_key_value` cannot read the account of NATS 2.9, so this makes the
    /// stream that a bucket is.
    async fn create_with(&self, session: &Session, replicas: usize) -> Result<(), Failure> {
        let Self { name, max_age, max_bytes, .. } = self;
        let mut config = Config {
            name: format!("KV_{name}"),
            subjects: vec![format!("$KV.{name}.>")],
            storage: StorageType::Memory,
            num_replicas: replicas,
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
