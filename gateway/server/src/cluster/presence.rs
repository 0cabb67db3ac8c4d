//! Answers requests for a named channel's members. They have a subject apart from the commands', so
//! that a long search holds up no command, and so that a permission can allow reading alone.

use std::convert::Infallible;

use async_nats::Message;
use fangate_gateway_core::MemberSurvey;
use futures_util::StreamExt;
use serde_json::json;

use super::Member;
use super::commands::parse_name;
use crate::members::{self, MAX_PAGE_MEMBERS};

impl Member<'_> {
    pub(super) async fn answer_presence(&self) -> Infallible {
        let prefix = format!("{}.presence.", self.session.cluster);
        let mut requests = self.subscribe(format!("{prefix}>")).await;
        while let Some(request) = requests.next().await {
            let Some(reply) = &request.reply else { continue };
            let answer = match parse(&prefix, &request) {
                Ok(survey) => members::page_async(&self.shared.mailboxes, survey).await,
                Err(error) => Some(json!({ "error": error })),
            };
            if let Some(mut answer) = answer {
                answer["gateway"] = self.identity.link_address.as_str().into();
                self.reply(reply, answer.to_string().into()).await;
            }
        }
        std::future::pending().await
    }
}

fn parse(prefix: &str, request: &Message) -> Result<MemberSurvey, &'static str> {
    let channel = parse_name(request.subject.strip_prefix(prefix).unwrap_or_default())?;
    let after = str::from_utf8(&request.payload)
        .map_err(|_| "the payload is empty, or the `next` of the page before, as UTF-8")?;
    Ok(MemberSurvey::new(channel, after.into(), MAX_PAGE_MEMBERS))
}
