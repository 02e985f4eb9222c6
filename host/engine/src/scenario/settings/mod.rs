//! Every setting of a run. Each is both a flag and a key in scenario files.
//!
//! `table` declares each setting once, as a [`Key`] that knows the type of its value. Code reads a
//! setting through its key, and finds the settings that a [`Rule`] applies to with [`with`].

mod key;
mod message;
mod mix_parsers;
mod parsers;
mod setting;
mod table;

pub use key::Key;
pub(super) use key::Parser;
pub use message::{Message, Piece};
pub(super) use mix_parsers::check_class_name;
pub use mix_parsers::{CLASS_ONLY_KEYS, MAX_CLASSES, lora_names};
pub(super) use parsers::{NamedPlugin, turns_to_play};
pub use parsers::{check_label, names_a_file};
pub use setting::{Rule, Secret, Setting, Shape};
pub use table::*;
