//! The floor in HTTP/2, on one connection. It reads only the frames' headers.

use std::io::{BufReader, Read, Write, copy, sink};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Result, bail};

use crate::jobs::{Job, Load};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
/// In HPACK, `:method: POST`, `:scheme: http`, and the name `:path` before a literal value.
const FIXED_FIELDS: [u8; 3] = [0x83, 0x86, 0x04];
const WINDOW_BYTES: u32 = 1 << 30;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub(super) fn run(job: &Job, address: SocketAddr, body: &str) -> Result<()> {
    let Load::Streams(streams) = job.load else {
        bail!("the floor has no rates in HTTP/2");
    };
    let path = job.path().as_bytes();
    let fields = [&FIXED_FIELDS, &[path.len() as u8][..], path].concat();
    let mut socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    socket.write_all(PREFACE)?;
    socket.write_all(&frame(SETTINGS, 0, 0, &[]))?;
    socket.write_all(&frame(WINDOW_UPDATE, 0, 0, &WINDOW_BYTES.to_be_bytes()))?;

    let mut frames = BufReader::with_capacity(1 << 16, socket.try_clone()?);
    let mut has_window = false;
    let mut sent = 0;
    let mut ended = 0;
    while ended < job.requests {
        while has_window && sent < job.requests && sent - ended < streams {
            let stream = 2 * sent + 1;
            let head = frame(HEADERS, END_HEADERS, stream, &fields);
            socket.write_all(&[head, frame(DATA, END_STREAM, stream, body.as_bytes())].concat())?;
            sent += 1;
        }
        let mut header = [0; 9];
        frames.read_exact(&mut header)?;
        let [high, middle, low, kind, flags, ..] = header;
        let length = u32::from_be_bytes([0, high, middle, low]);
        copy(&mut frames.by_ref().take(length.into()), &mut sink())?;
        match (kind, flags) {
            (DATA, END_STREAM) => ended += 1,
            (SETTINGS, 0) => socket.write_all(&frame(SETTINGS, ACK, 0, &[]))?,
            (WINDOW_UPDATE, _) => has_window = true,
            _ => {}
        }
    }
    Ok(())
}
