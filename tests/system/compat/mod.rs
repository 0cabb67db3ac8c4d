//! A release's programs together with this tree's. `.ci/compat` builds the release and runs these.
//!
//! They use only what users have: the command line, the SDKs, the metrics and NATS.

/// Marks each `fn story()` as a test that needs a release.
macro_rules! with_a_release {
    ($($story:ident),* $(,)?) => {
        mod with_a_release {
            $(#[test] #[ignore = "needs the release that .ci/compat builds"] fn $story() { super::$story() })*
        }
    };
}

mod examples;
mod interface;
mod many_hosts;
mod maps;
mod player;
mod program;
mod sdks;
mod site;
mod stored;
mod upgrade;
