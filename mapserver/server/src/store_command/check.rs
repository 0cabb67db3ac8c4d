//! `store check`: whether these rules can load all that a realm holds. It claims nothing, and writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use fangate_map_store::{Access, OnProgress, Progress, key_pages};
use fangate_map_world::records::{Contents, Key, Read, Round, Store};
use fangate_map_world::{Inspector, Rules, SavedState};

/// This bounds one answer at 256 MiB, even if every record has the greatest size.
const READS_PER_ROUND: u32 = 256;
/// Further failures are only counted, and so are further paths that would be dropped.
const MAX_LISTED: usize = 100;

#[derive(Default)]
struct Findings {
    /// How many characters load, by their stored version.
    characters: BTreeMap<u32, u64>,
    /// How many services and opened records load, by their stored version.
    others: BTreeMap<u32, u64>,
    orphans: u64,
    /// The fields that a map would drop from records that it loads.
    dropped: FieldCounts,
    /// The fields for which a map would refuse a record.
    refused: FieldCounts,
    failed: u64,
    failures: Vec<String>,
}

/// How many records have each field, by its path, and the first of those records.
#[derive(Default)]
struct FieldCounts(BTreeMap<String, (u64, Key)>);

impl FieldCounts {
    fn add(&mut self, fields: BTreeSet<String>, key: &Key) {
        for path in fields {
            if self.0.len() < MAX_LISTED || self.0.contains_key(&path) {
                self.0.entry(path).or_insert_with(|| (0, key.clone())).0 += 1;
            }
        }
    }

    /// A line for each field. `verdict` ends its first sentence.
    fn lines(&self, verdict: &str) -> impl Iterator<Item = String> {
        self.0.iter().map(move |(path, (count, key))| {
            format!("These rules would drop {path:?}{verdict}. Records that have it: {count}, such as {key}.")
        })
    }
}

pub(super) fn check(
    access: &Access,
    inspector: &mut Inspector,
    drop_fields: &[String],
    report: OnProgress,
) -> Result<String> {
    let mut database = access.connect()?;
    super::characters::check_realm(&mut *database, inspector.rules().game())?;
    let mut findings = Findings::default();
    let mut next_keys = key_pages(access, READS_PER_ROUND)?;
    let mut read_count = 0;
    loop {
        let mut reads = next_keys()?;
        if reads.is_empty() {
            return findings.conclude();
        }
        reads.retain(Inspector::holds_state);
        read_count += reads.len() as u64;
        let round = Round { reads, ..Round::default() };
        for (key, read) in round.reads.iter().zip(database.run(&round)?.read) {
            let outcome = match read {
                Read::Contents(contents) => {
                    findings.try_record(key, &contents, inspector, drop_fields)
                }
                Read::Absent => Ok(()),
                Read::Failed(cause) => Err(cause),
            };
            if let Err(cause) = outcome {
                findings.failed += 1;
                if findings.failures.len() < MAX_LISTED {
                    findings
                        .failures
                        .push(format!("Cannot load {key}: {}", cause.replace('\n', "\\n")));
                }
            }
        }
        report(Progress::RecordsChecked(read_count));
    }
}

impl Findings {
    fn try_record(
        &mut self,
        key: &Key,
        contents: &Contents,
        inspector: &mut Inspector,
        drop_fields: &[String],
    ) -> Result<(), String> {
        if inspector.is_orphan(key) {
            self.orphans += 1;
            return Ok(());
        }
        inspector.check(key, contents)?;
        let state = SavedState::of(key, contents)?;
        let dropped = inspector.dropped_fields(key, &state);
        if !dropped.is_empty() {
            let refused = inspector.refused_fields(key, &state, drop_fields);
            if !refused.is_empty() {
                self.refused.add(refused, key);
                self.failed += 1;
                return Ok(());
            }
        }
        self.dropped.add(dropped, key);
        let counts = if key.is_character() { &mut self.characters } else { &mut self.others };
        *counts.entry(state.version).or_default() += 1;
        Ok(())
    }

    fn conclude(self) -> Result<String> {
        let mut lines = Vec::new();
        for (what, counts) in
            [("Characters", &self.characters), ("Services and their records", &self.others)]
        {
            let versions =
                counts.iter().map(|(version, count)| format!(", {count} of version {version}"));
            let total: u64 = counts.values().sum();
            lines.push(format!("{what} that load: {total}{}.", String::from_iter(versions)));
        }
        if self.orphans > 0 {
            lines.push(format!(
                "Records of services that these rules lack, which stay as they are: {}.",
                self.orphans
            ));
        }
        lines.extend(self.dropped.lines(""));
        lines.extend(
            self.refused.lines(", so a map refuses the record until `drop_fields` lists it"),
        );
        lines.extend(self.failures);
        let text = lines.join("\n");
        if self.failed > 0 {
            bail!("records that these rules cannot load: {}.\n{text}", self.failed);
        }
        Ok(text)
    }
}
