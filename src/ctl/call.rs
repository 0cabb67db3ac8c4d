//! The arguments of `fangate ctl call`.

use anyhow::{Result, anyhow};
use fangate_map::world::parse_json;
use fangate_service::control::{CallOrder, CallTarget, operator_name};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("callee").required(true))]
pub struct Call {
    /// Call the rules, for the character that this user plays
    #[arg(long, value_name = "USER", group = "callee")]
    user: Option<String>,
    /// Only if the user plays the character with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "service"])]
    character: Option<String>,
    /// Call the rules, for the character that has this unique name
    #[arg(long, value_name = "NAME", group = "callee")]
    name: Option<String>,
    /// Call this service
    #[arg(long, value_name = "NAME", group = "callee")]
    service: Option<String>,
    /// Which one, of a keyed service
    #[arg(long, value_name = "KEY", conflicts_with_all = ["user", "name"])]
    key: Option<String>,
    /// Who you are, for the audit [default: $SUDO_USER, or else $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the audit, such as a ticket's number
    #[arg(long, value_name = "TEXT", default_value = "")]
    reason: String,
    /// What to do, by the name that the game has given it
    call: String,
    /// Its arguments, as JSON
    #[arg(default_value = "{}", allow_negative_numbers = true)]
    arguments: String,
}

impl Call {
    pub fn into_order(self) -> Result<CallOrder> {
        let arguments = parse_json(&self.arguments).map_err(|cause| {
            anyhow!("the arguments are not JSON: {cause}; put them in single quotes, as in '{{\"count\": 1}}'")
        })?;
        let target = (self.user.map(|user| CallTarget::User { user, character: self.character }))
            .or(self.name.map(CallTarget::Named))
            .or(self.service.map(|name| CallTarget::Service { name, key: self.key }))
            .expect("clap demands one of the three");
        let operator = operator_name(self.by);
        let id = format!("{:016x}", fastrand::u64(..));
        Ok(CallOrder { target, name: self.call, arguments, operator, reason: self.reason, id })
    }
}
