//! Asks the processor for memory before it is needed.
//!
//! By the time that a stream's next token comes, its state has left the processor's cache. Fetching it
//! all at once costs about as much as two cache misses. Fetching it piece by piece costs about ten.

const CACHE_LINE_BYTES: usize = 64;

/// Starts to load the value's own bytes, and does not wait for them. It changes nothing but speed.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let into_line = start.addr() % CACHE_LINE_BYTES;
    let first_line = start.wrapping_sub(into_line);
    for offset in (0..into_line + size_of_val(value)).step_by(CACHE_LINE_BYTES) {
        prefetch_line(first_line.wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has this instruction, and it faults on no address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

/// Stable Rust has no such hint for other processors.
#[cfg(not(target_arch = "x86_64"))]
#[inline]
fn prefetch_line(_: *const u8) {}
