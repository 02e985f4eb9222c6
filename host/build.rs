//! Embeds every component in `plugins/bundle`, so that the host names none of them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../plugins/bundle");
    let mut entries = Vec::new();
    for entry in fs::read_dir("../plugins/bundle")? {
        let file_name = entry?.file_name();
        if let Some(name) = file_name.to_str().and_then(|name| name.strip_suffix(".wasm")) {
            let path = Path::new("/../plugins/bundle").join(&file_name);
            entries.push(format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n"));
        }
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("bundle.rs"), format!("&[\n{}]", entries.concat()))
}
