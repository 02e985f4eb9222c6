//! Keeps compiled components, so that only a plugin's first run pays for compiling it.

use anyhow::{Result, anyhow};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::files::{cache_folder, checksum, write_atomically};
use crate::text::printable;

/// The cache is only ever a shortcut: whatever is wrong with it, the component is compiled anew.
pub fn compile(engine: &Engine, wasm: &[u8], digest: &str) -> Result<Component> {
    let name = format!("{digest}-{:016x}", checksum(engine.precompile_compatibility_hash()));
    let path = cache_folder("compiled").map(|folder| folder.join(name)).ok();
    if let Some(component) = path.as_ref().and_then(|path| restore(engine, &std::fs::read(path).ok()?)) {
        return Ok(component);
    }
    let component = Component::from_binary(engine, wasm)
        .map_err(|error| anyhow!("it does not compile: {}", printable(&error.root_cause().to_string(), 300)))?;
    if let (Some(path), Ok(mut entry)) = (path, component.serialize()) {
        entry.extend(checksum(&entry).to_le_bytes());
        let _ = write_atomically(&path, &entry);
    }
    Ok(component)
}

fn restore(engine: &Engine, entry: &[u8]) -> Option<Component> {
    let (code, _) = entry.split_last_chunk().filter(|(code, stored)| checksum(code).to_le_bytes() == **stored)?;
    // SAFETY: the bytes are native code that `compile` made. Nobody else can write to their folder,
    // and the checksum shows that the disk has not damaged them.
    unsafe { Component::deserialize(engine, code) }.ok()
}
