//! The latest value of each key in a bucket, and then every change.
//!
//! The NATS client's own watch does not suit. It resumes by itself at a sequence that a bucket may
//! have lost, and it answers flow control on subjects that differ between servers' versions, for
//! which a user may lack permission. The bucket of gateways is small enough to need no flow control.

use std::time::Duration;

use async_nats::Subscriber;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, push};
use async_nats::jetstream::kv::Store;
use async_nats::jetstream::{Context, Message};
use futures_util::StreamExt;

use crate::session::Session;

/// How long NATS keeps the consumer of a feed that has ended.
const CONSUMER_LINGER: Duration = Duration::from_secs(10);

pub(crate) struct Entry {
    pub(crate) key: String,
    /// Empty if the key was deleted.
    pub(crate) value: Vec<u8>,
    pub(crate) sequence: u64,
    /// Whether the bucket had nothing later when this was sent.
    pub(crate) is_latest: bool,
}

pub(crate) struct Feed {
    messages: Subscriber,
    context: Context,
    /// What each key's subject starts with.
    prefix: String,
    received: u64,
}

impl Feed {
    pub(crate) async fn open(session: &Session, bucket: &Store) -> Result<Self, async_nats::Error> {
        let inbox = session.client.new_inbox();
        let messages = session.client.subscribe(inbox.clone()).await?;
        let config = push::Config {
            deliver_subject: inbox,
            filter_subject: format!("{}>", bucket.prefix),
            deliver_policy: DeliverPolicy::LastPerSubject,
            ack_policy: AckPolicy::None,
            num_replicas: 1,
            memory_storage: true,
            inactive_threshold: CONSUMER_LINGER,
            ..push::Config::default()
        };
        bucket.stream.create_consumer(config).await?;
        let context = session.jetstream.clone();
        Ok(Self { messages, context, prefix: bucket.prefix.clone(), received: 0 })
    }

    /// Fails if an entry was missed or the consumer began again. Cancelling it loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Entry, async_nats::Error> {
        let message = self.messages.next().await.ok_or("the watch has ended")?;
        let message = Message { message, context: self.context.clone() };
        let info = message.info()?;
        self.received += 1;
        if info.consumer_sequence != self.received {
            return Err("the watch has lost its place".into());
        }
        let key = message.subject.strip_prefix(&self.prefix).ok_or("an entry has no key")?;
        Ok(Entry {
            key: key.into(),
            value: message.payload.to_vec(),
            sequence: info.stream_sequence,
            is_latest: info.pending == 0,
        })
    }
}
