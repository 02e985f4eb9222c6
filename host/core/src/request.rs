//! One request, from the order to send it to what it asked for.

use serde::{Deserialize, Serialize};

/// Which part of a stage a request was sent in. Only measured requests give latency figures.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Warmup,
    Measured,
    Cooldown,
}

/// Which of a run's kinds of traffic a request belongs to, as an index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct ClassId(pub u16);

impl ClassId {
    /// Every run has this class.
    pub const FIRST: Self = Self(0);

    pub fn at(index: usize) -> Self {
        Self(index as u16)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Which of a run's servers under test a request goes to, as an index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct TargetId(pub u16);

impl TargetId {
    /// Every run has this target.
    pub const FIRST: Self = Self(0);

    pub fn at(index: usize) -> Self {
        Self(index as u16)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Which of a stage's tags a profile has given to a request, as an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct TagId(pub u8);

impl TagId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// One request for a worker to send. Its text follows from its class and its turn.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Order {
    pub id: u64,
    pub class: ClassId,
    pub target: TargetId,
    pub tag: Option<TagId>,
    pub numbers: SequenceNumbers,
    pub turn: Turn,
    pub lengths: OwnLengths,
    pub patience: Patience,
    pub phase: Phase,
    pub planned_ns: u64,
    /// The planned time, or later if the request had to wait behind the concurrency limit.
    pub released_ns: u64,
    /// Whether another request may be waiting for this one's end, which must then be told at once.
    pub holds_slot: bool,
    /// Which of the scheduler's lanes it came from.
    pub lane: u16,
    /// Whether a profile's plan for its session has nothing after it, whatever the data has.
    pub ends_plan: bool,
}

impl Order {
    /// A measured request that is due at once, and opens a session of the first class.
    pub const fn plain(id: u64) -> Self {
        Self {
            id,
            class: ClassId::FIRST,
            target: TargetId::FIRST,
            tag: None,
            numbers: SequenceNumbers {
                in_class: id,
                in_target: id,
                in_tag: 0,
            },
            turn: Turn::opening(id),
            lengths: OwnLengths::NONE,
            patience: Patience::ENDLESS,
            phase: Phase::Measured,
            planned_ns: 0,
            released_ns: 0,
            holds_slot: false,
            lane: 0,
            ends_plan: false,
        }
    }
}

/// What decides in which ledgers a request counts. Checkpoints and journals store it by position.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct EventLabels {
    pub class: ClassId,
    pub target: TargetId,
    pub tag: Option<TagId>,
}

impl From<Order> for EventLabels {
    fn from(order: Order) -> Self {
        Self {
            class: order.class,
            target: order.target,
            tag: order.tag,
        }
    }
}

/// How many orders of the same kind the stage had given before this one. Verdicts are counted in
/// the order of sending, so each kind's count must know that none is missing.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct SequenceNumbers {
    pub in_class: u64,
    pub in_target: u64,
    pub in_tag: u64,
}

/// Token counts that a profile has chosen for one request, in place of the workload's. In a
/// [`Session::Play`], the row's prompt is cut to the count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct OwnLengths {
    pub prompt: Option<u32>,
    pub output: Option<u32>,
}

impl OwnLengths {
    pub const NONE: Self = Self {
        prompt: None,
        output: None,
    };
}

/// When a request's user gives up, if the reply has not ended by then.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Patience {
    /// From the request's planned time.
    pub time_ns: Option<u64>,
    /// A stream tells its tokens only at its end, so each chunk of output counts as one.
    pub tokens: Option<u32>,
}

impl Patience {
    pub const ENDLESS: Self = Self {
        time_ns: None,
        tokens: None,
    };
}

/// One conversation, which is often one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum Session {
    /// The one that the workload gives at this draw of the stage.
    Drawn(u64),
    /// The one that starts at this row of the data.
    AtRow(u64),
    /// One play of the one that starts at this row. Each play is a copy of its own, from 0.
    Play { first_row: u32, copy: u32 },
}

impl Session {
    pub fn number(self) -> u64 {
        match self {
            Self::Drawn(number) | Self::AtRow(number) => number,
            Self::Play { first_row, copy } => u64::from(copy) << 32 | u64::from(first_row),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Turn {
    pub session: Session,
    /// From 0.
    pub number: u32,
}

impl Turn {
    pub const fn opening(draw: u64) -> Self {
        Self {
            session: Session::Drawn(draw),
            number: 0,
        }
    }
}

/// What a request asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Asked {
    /// The tokens of all its text.
    pub prompt: u32,
    /// The output limit, or 0 if it has none.
    pub output: u32,
    /// Whether the model may stop before the limit, as it does with tools, a schema or a recording.
    pub ends_freely: bool,
    /// Whether the scenario or its row offers tools.
    pub has_tools: bool,
    pub ends_in_tool_result: bool,
    /// The texts to embed or the documents to rank. It is 0 for a request that generates text.
    pub inputs: u32,
    /// The images in it, with those of earlier turns.
    pub images: u32,
    /// The length of the audio in it, with that of earlier turns.
    pub audio_ms: u32,
    /// Whether it asks for the text of a recording.
    pub is_transcription: bool,
    /// Whether its text is random words.
    pub is_synthetic: bool,
    /// Whether the prompt holds text whose tokens were not counted.
    pub is_estimate: bool,
    /// The prompt's tokens that the server was meant to have seen before.
    pub shared: u32,
    /// Whether it may open as an earlier prompt did.
    pub may_be_cached: bool,
    /// The line of the data file.
    pub line: Option<u32>,
    /// Whether the stage has used the data up, and begun again.
    pub is_repeat: bool,
    /// The think time before the session's next turn, if it has one.
    pub next_after_ns: Option<u64>,
    /// Whether its session's requests each bring their own history.
    pub stands_alone: bool,
}

/// A stretch of a prompt. Its key stands for its text and for all the text before it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Piece {
    pub key: u64,
    pub tokens: u32,
}

impl Asked {
    /// Whether it and its reply must be kept, for the next turn to be built on.
    pub fn is_built_on(&self) -> bool {
        self.next_after_ns.is_some() && !self.stands_alone
    }

    /// Whether the simulator answers it with a call.
    pub fn invites_call(&self) -> bool {
        self.has_tools && !self.ends_in_tool_result
    }

    /// The length of its recording, if it is a transcription.
    pub fn transcribed_s(&self) -> Option<f64> {
        self.is_transcription
            .then(|| f64::from(self.audio_ms) / 1000.0)
    }
}
