//! A saved run in other forms: a page, tables, and the formats that other tools read. All text from
//! servers, data sets and plugins goes through one escape for each form.

pub mod cache;
pub mod checks;
pub mod classes;
mod column;
pub mod comparison;
mod doubt;
mod export;
pub mod html;
pub mod junit;
mod label;
mod markdown;
pub mod parts;
pub mod replicas;
pub mod server_work;
pub mod sessions;
mod spreadsheet;
mod stage_tables;
mod table;
mod vllm;
mod words;

pub use crate::json::{number, text};
pub use crate::product::{PRODUCTS, main_product, product_of_class};
pub use doubt::doubt;
pub use export::{Format, export, write_page};
pub use spreadsheet::{StageSheet, csv_cell};
pub use stage_tables::{most_missed, part_table, spread_table, stage_table};
pub use table::Table;
pub use words::{
    Finding, answer, findings, label, profile_name, shell_command, stale_gpus, unmet_requirements,
};
