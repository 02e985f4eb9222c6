//! Keeps a part of the data folder's disk free, so that the service can always be put right.
//!
//! Teams store nothing that would use the reserve. Runs may use half of it, and wait after that. Some
//! other program may still fill the disk, so a ballast file holds the room that deleting needs.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::statvfs::statvfs;

use loadcell_plumbing::files::write_atomically;

const BALLAST_FILE: &str = "ballast";
const BALLAST_BYTES: u64 = 2 << 20;
/// The usual reserve is this part of the disk, within the next two bounds.
const RESERVE_ONE_IN: u64 = 20;
const MIN_RESERVE_BYTES: u64 = 8 << 20;
const MAX_RESERVE_BYTES: u64 = 1 << 30;
/// A disk that can take fewer new files than this is full, whatever bytes it has left.
const MIN_FREE_FILES: u64 = 100;

#[derive(Clone)]
pub struct Disk {
    folder: PathBuf,
    pub reserve_bytes: u64,
}

impl Disk {
    pub fn of(folder: &Path, reserve_bytes: Option<u64>) -> Result<Self> {
        let share = Capacity::of(folder)?.total_bytes / RESERVE_ONE_IN;
        Ok(Self {
            folder: folder.into(),
            reserve_bytes: reserve_bytes
                .unwrap_or(share.clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES)),
        })
    }

    /// A disk that cannot be asked has none.
    pub fn free_bytes(&self) -> u64 {
        Capacity::of(&self.folder).map_or(0, |capacity| capacity.free_bytes)
    }

    /// Whether so much more can be stored without using the reserve.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.free_bytes() > self.reserve_bytes.saturating_add(bytes)
    }

    pub fn has_room_for_runs(&self) -> bool {
        self.free_bytes() > self.reserve_bytes / 2
    }

    pub fn drop_ballast_if_full(&self) {
        if self.free_bytes() < BALLAST_BYTES {
            // It may be gone already.
            let _ = fs::remove_file(self.folder.join(BALLAST_FILE));
        }
    }

    pub fn restore_ballast(&self) -> Result<()> {
        let path = self.folder.join(BALLAST_FILE);
        if path.exists() || !self.has_room_for(BALLAST_BYTES) {
            return Ok(());
        }
        // A file system that compresses would store zeros in no room at all.
        let mut bytes = vec![0_u8; BALLAST_BYTES as usize];
        rand::fill(&mut bytes[..]);
        write_atomically(&path, &bytes)
    }
}

struct Capacity {
    total_bytes: u64,
    free_bytes: u64,
}

impl Capacity {
    #[allow(
        clippy::useless_conversion,
        reason = "the counts have 32 bits on macOS"
    )]
    fn of(folder: &Path) -> Result<Self> {
        let disk = statvfs(folder)?;
        let block_bytes = u64::from(disk.fragment_size());
        // A file system with no limit on its files counts none.
        let is_out_of_files =
            disk.files() > 0 && u64::from(disk.files_available()) < MIN_FREE_FILES;
        let free_blocks = if is_out_of_files {
            0
        } else {
            disk.blocks_available()
        };
        Ok(Self {
            total_bytes: u64::from(disk.blocks()) * block_bytes,
            free_bytes: u64::from(free_blocks) * block_bytes,
        })
    }
}

/// It goes by the text, which is all that a child process passes on.
pub fn tells_of_a_full_disk(message: &str) -> bool {
    let has_code = |code: Errno| message.contains(&format!("(os error {})", code as i32));
    has_code(Errno::ENOSPC) || has_code(Errno::EDQUOT) || message.contains("disk is full")
}

/// The bytes of a file, or of all the files below a folder. What is not there has none.
pub fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(error) if error.kind() == ErrorKind::NotFound => 0,
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
