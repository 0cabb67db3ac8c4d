//! The edits and queries that a process has yet to send, and those of the round that is under way.

use std::collections::{BTreeSet, VecDeque};

use fangate_map_records::{
    Action, Edit, Edited, Fence, Key, LookedUp, Lookups, Query, QueryAnswer,
};
use hashbrown::HashMap;

use crate::lookups::request::Asker;

const EDITS_PER_ROUND: usize = 4096;
/// A round takes no further queries once their answers may have this many rows.
const ROWS_PER_ROUND: usize = 8192;
/// The rows that each query counts for in addition to those of its answer.
const ROWS_PER_QUERY: usize = 8;

/// An edit that has no sequence number yet, and what its answer is for.
pub(super) struct PendingEdit<Purpose> {
    pub fence: Option<Fence>,
    pub action: Action,
    pub purpose: Purpose,
}

enum Waiting<Purpose> {
    /// Only the latest edit of a score is sent, so it waits in `scores`.
    Score(String, Key),
    Other(Box<PendingEdit<Purpose>>),
}

struct Batch<E, Q> {
    lookups: Lookups,
    edits: Vec<E>,
    queries: Vec<Q>,
    id_askers: Vec<Asker>,
}

/// The answers of one round, each with its purpose.
pub(super) struct Answers<E, Q> {
    pub edits: Vec<(E, Edited)>,
    pub queries: Vec<(Q, QueryAnswer)>,
    pub ids: Vec<(Asker, i64)>,
}

/// `E` and `Q` say what the answer to an edit or a query is for.
pub(super) struct LookupQueue<E, Q> {
    last_sequence: i64,
    edits: VecDeque<Waiting<E>>,
    /// These go in the next round that takes writes, however many others wait.
    urgent_edits: Vec<PendingEdit<E>>,
    scores: HashMap<(String, Key), PendingEdit<E>>,
    queries: VecDeque<(Query, Q)>,
    id_askers: Vec<Asker>,
    /// The current batch. It is kept until the store answers, so that a failed round is repeated
    /// unchanged.
    under_way: Option<Batch<E, Q>>,
}

impl<E, Q> LookupQueue<E, Q> {
    pub fn new() -> Self {
        Self {
            last_sequence: 0,
            edits: VecDeque::new(),
            urgent_edits: Vec::new(),
            scores: HashMap::new(),
            queries: VecDeque::new(),
            id_askers: Vec::new(),
            under_way: None,
        }
    }

    pub fn edit(&mut self, edit: PendingEdit<E>) {
        if let Action::SetScore { board, owner, .. } = &edit.action {
            let score = (board.clone(), owner.clone());
            if self.scores.insert(score.clone(), edit).is_none() {
                self.edits.push_back(Waiting::Score(score.0, score.1));
            }
        } else {
            self.edits.push_back(Waiting::Other(Box::new(edit)));
        }
    }

    /// Queues an edit that must share its round with an urgent write.
    pub fn edit_urgently(&mut self, edit: PendingEdit<E>) {
        self.urgent_edits.push(edit);
    }

    pub fn query(&mut self, query: Query, purpose: Q) {
        self.queries.push_back((query, purpose));
    }

    pub fn take_id(&mut self, asker: Asker) {
        self.id_askers.push(asker);
    }

    /// How many requests wait for a round.
    pub fn len(&self) -> usize {
        self.edits.len() + self.urgent_edits.len() + self.queries.len() + self.id_askers.len()
    }

    /// How many edits are not known to be durable.
    pub fn unstored(&self) -> usize {
        self.edits.len()
            + self.urgent_edits.len()
            + self.under_way.as_ref().map_or(0, |batch| batch.edits.len())
    }

    pub fn overflows_round(&self) -> bool {
        self.edits.len() > EDITS_PER_ROUND
    }

    /// Whether the next round takes new requests, and does not repeat those of a failed one.
    pub fn is_ready(&self) -> bool {
        self.under_way.is_none()
    }

    /// The lookups for a round that is about to run.
    pub fn next_batch(&mut self, are_writes_held: bool) -> Lookups {
        let batch = self.under_way.take().unwrap_or_else(|| self.new_batch(are_writes_held));
        self.under_way.insert(batch).lookups.clone()
    }

    fn new_batch(&mut self, are_writes_held: bool) -> Batch<E, Q> {
        let id_askers = std::mem::take(&mut self.id_askers);
        let lookups = Lookups { new_ids: id_askers.len() as u32, ..Lookups::default() };
        let mut batch = Batch { lookups, edits: Vec::new(), queries: Vec::new(), id_askers };

        let mut renamed = BTreeSet::new();
        let mut edits =
            if are_writes_held { Vec::new() } else { std::mem::take(&mut self.urgent_edits) };
        edits.extend(std::iter::from_fn(|| self.next_edit(&mut renamed)).take(EDITS_PER_ROUND));
        for PendingEdit { fence, action, purpose } in edits {
            self.last_sequence += 1;
            batch.lookups.edits.push(Edit { sequence: self.last_sequence, fence, action });
            batch.edits.push(purpose);
        }

        let mut rows = 0;
        while rows < ROWS_PER_ROUND
            && let Some((query, purpose)) = self.queries.pop_front()
        {
            rows += most_rows(&query);
            batch.lookups.queries.push(query);
            batch.queries.push(purpose);
        }
        batch
    }

    /// Takes the next edit. Returns `None` if there is none, or if it is a second edit of one record's
    /// name, which must wait for the next round.
    fn next_edit(&mut self, renamed: &mut BTreeSet<Key>) -> Option<PendingEdit<E>> {
        let may_go = |waiting: &mut Waiting<E>| match waiting {
            Waiting::Other(edit) => match &edit.action {
                Action::SetName { owner, .. } | Action::FreeName(owner) => {
                    renamed.insert(owner.clone())
                }
                _ => true,
            },
            Waiting::Score(..) => true,
        };
        match self.edits.pop_front_if(may_go)? {
            Waiting::Score(board, owner) => self.scores.remove(&(board, owner)),
            Waiting::Other(edit) => Some(*edit),
        }
    }

    pub fn conclude(&mut self, looked_up: LookedUp) -> Answers<E, Q> {
        let batch = self.under_way.take().expect("an answer follows a round");
        let LookedUp { edited, first_id, answers } = looked_up;
        assert_eq!(
            (batch.edits.len(), batch.queries.len(), batch.id_askers.is_empty()),
            (edited.len(), answers.len(), first_id.is_none()),
            "the database's answer does not match the round's lookups"
        );
        Answers {
            edits: batch.edits.into_iter().zip(edited).collect(),
            queries: batch.queries.into_iter().zip(answers).collect(),
            ids: batch.id_askers.into_iter().zip(first_id.unwrap_or_default()..).collect(),
        }
    }
}

fn most_rows(query: &Query) -> usize {
    let rows = match query {
        Query::Top { limit, .. } => *limit,
        Query::Online(users) => users.len(),
        _ => 0,
    };
    ROWS_PER_QUERY + rows
}
