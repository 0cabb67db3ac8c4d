//! The server that `.ci/types` plays generated clients against. It takes the flags of `fangate map`, or one of:
//!
//! - `fixtures FOLDER`, which writes the clients' code and sample payloads;
//! - `measure`, which times typed messages against hand-packed ones in a world.

mod market;
#[path = "../../tests/typed/samples.rs"]
mod samples;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use fangate_map::messages::Refusal;
use fangate_map::messages::typed::{decode_request, encode};
use fangate_map::types::Schema;
use fangate_map::{Actor, ClientMessage, Rules};

use crate::samples::{Everything, new, old};

struct Echo;

impl Rules for Echo {
    type State = ();

    fn message(
        &self,
        _: &mut (),
        player: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        match kind {
            Everything::KIND => player.notify(&decode_request::<Everything>(kind, payload)?),
            new::Request::KIND => answer(player, decode_request(kind, payload)?),
            _ => market::answer(player, kind, payload)?,
        }
        Ok(())
    }
}

fn answer(player: &mut Actor, request: new::Request) {
    let notice = match request {
        new::Request::Dance => new::Notice::Page(0),
        new::Request::Ranks { page } => {
            player.notify(&new::Notice::Fireworks { colours: vec!["red".into()] });
            new::Notice::Page(page + 1)
        }
        new::Request::Buy { item, count, .. } => {
            let extras = vec![new::Extra { name: "sheath".into() }];
            let mood = if count > 1 { new::Mood::Smug } else { new::Mood::Glad };
            new::Notice::Bought { weight: 1.5, extras, count, odds: 0.5, mood, stars: 200, item }
        }
    };
    player.notify(&notice);
}

fn write_fixtures(folder: &Path) -> Result<(), Box<dyn Error>> {
    for (name, schema) in [
        ("Old", Schema::of::<old::Request, old::Notice>()?),
        ("New", Schema::of::<new::Request, new::Notice>()?),
        ("Shapes", Schema::of::<Everything, Everything>()?),
        ("Market", Schema::of::<market::Request, market::Notice>()?),
    ] {
        fs::write(folder.join(format!("{name}.mjs")), schema.javascript())?;
        fs::write(folder.join(format!("{name}.d.mts")), schema.declarations())?;
        fs::write(folder.join(format!("{name}Source.mts")), schema.typescript())?;
        fs::write(folder.join(format!("{name}.cs")), schema.csharp(name)?)?;
    }
    let bought = old::Notice::Bought { item: "axe".into(), count: 2, mood: old::Mood::Sad, tax: 9 };
    fs::write(folder.join("old-notice.bin"), encode(&bought))?;
    fs::write(folder.join("everything.bin"), encode(&samples::everything()))?;
    let line = |(cause, payload)| format!("{cause}:{}", hex::encode(payload));
    let lines: Vec<_> = samples::malformed().into_iter().map(line).collect();
    Ok(fs::write(folder.join("malformed.txt"), lines.join("\n"))?)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fixtures", folder] => write_fixtures(Path::new(folder))?,
        ["measure"] => market::measure(Echo)?,
        _ => return Ok(fangate_map::main(Echo)),
    }
    Ok(ExitCode::SUCCESS)
}
