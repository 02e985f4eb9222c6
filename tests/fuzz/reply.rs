//! No reply makes the reader panic, and no way of splitting one changes what is read.

#![no_main]

use loadcell_wire::{Fault, Flow, Reply, ReplyOptions, ReplyReader};

fn read(options: ReplyOptions, body: &[u8], piece_bytes: usize) -> (Result<Flow, Fault>, Reply) {
    let mut reader = ReplyReader::new(options);
    let verdict = match body.chunks(piece_bytes).map(|piece| reader.feed(piece, 0)).find(|flow| *flow != Ok(Flow::More))
    {
        None | Some(Ok(Flow::Done)) => reader.finish().map(|()| Flow::Done),
        Some(stopped) => stopped,
    };
    (verdict, reader.into_reply())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [choice, body @ ..] = input {
        let options = ReplyOptions { output_cap: Some(1), keep_text: true, json_lines: choice & 0x80 != 0 };
        assert_eq!(read(options, body, usize::from(choice & 0x7f) + 1), read(options, body, usize::MAX));
    }
});
