//! Takes an HTTP/1.1 response apart as RFC 9112 defines it, without copying its body. What a
//! head means is the same in HTTP/2, which shares [`Head`] and [`Part`].

use std::mem::MaybeUninit;

use httparse::Header;

use crate::fault::{Fault, FaultKind};
use crate::retry::RetryAfter;

/// The most that the head of a response may hold.
pub const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 256;
const JSON_LINES: &[u8] = b"application/x-ndjson";

/// What matters of a response's status line and headers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    /// The status code.
    pub status: u16,
    /// The `Location` header.
    pub location: Option<String>,
    /// Whether the `Content-Type` says that each line is a JSON object.
    pub json_lines: bool,
    /// Whether the connection may carry another request once the body has ended.
    pub keeps_alive: bool,
    /// The wait that a status of 429, 503 or 529 asks for.
    pub retry_after: Option<RetryAfter>,
}

impl Head {
    /// Interprets a status and headers that HTTP/2 has already decoded into names and values.
    pub fn from_fields<'a>(
        status: u16,
        fields: impl Iterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Fault> {
        let headers: Vec<_> = fields.map(|(name, value)| Header { name, value }).collect();
        if headers.len() > MAX_HEADERS {
            let message = format!("the reply has over {MAX_HEADERS} headers");
            return Err(Fault::new(FaultKind::Protocol, message));
        }
        Self::read(status, &headers)
    }

    /// Reads what does not depend on the version of HTTP.
    fn read(status: u16, headers: &[Header]) -> Result<Self, Fault> {
        if status < 300 {
            refuse_codings(tokens(headers, "content-encoding"))?;
        }
        let first =
            |name| Some(String::from_utf8_lossy(values(headers, name).next()?).into_owned());
        Ok(Self {
            status,
            location: first("location"),
            retry_after: if matches!(status, 429 | 503 | 529) {
                RetryAfter::read(first)
            } else {
                None
            },
            json_lines: tokens(headers, "content-type")
                .filter_map(|kind| kind.get(..JSON_LINES.len()))
                .any(|kind| kind.eq_ignore_ascii_case(JSON_LINES)),
            keeps_alive: true,
        })
    }
}

/// A piece of a response.
#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    /// Comes once, first. Interim responses are passed over.
    Head(Head),
    /// Some of the body, with its framing removed.
    Body(&'a [u8]),
}

#[derive(Debug)]
enum State {
    Head(Vec<u8>),
    Counted { left: u64 },
    UntilClose,
    ChunkSize { size: Option<u64> },
    ChunkExtension { size: u64 },
    ChunkData { left: u64 },
    ChunkEnd,
    Trailer { line_is_empty: bool },
    Ended,
}

/// Reads one response.
pub struct ResponseParser(State);

impl Default for ResponseParser {
    fn default() -> Self {
        Self(State::Head(Vec::new()))
    }
}

impl ResponseParser {
    /// Takes the next part off the front of `input`. `None` when it needs more, or has ended.
    pub fn next_part<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Part<'a>>, Fault> {
        while let Some((&byte, rest)) = input.split_first() {
            self.0 = match (&mut self.0, byte) {
                (State::Ended, _) => break,
                (State::Head(seen), _) => {
                    let Some((head, body)) = read_head(seen, input)? else {
                        continue;
                    };
                    self.0 = body;
                    return Ok(Some(Part::Head(head)));
                }
                (State::UntilClose, _) => return Ok(Some(Part::Body(std::mem::take(input)))),
                (State::Counted { left } | State::ChunkData { left }, _) => {
                    let body;
                    (body, *input) = input.split_at((*left).min(input.len() as u64) as usize);
                    *left -= body.len() as u64;
                    match self.0 {
                        State::Counted { left: 0 } => self.0 = State::Ended,
                        State::ChunkData { left: 0 } => self.0 = State::ChunkEnd,
                        _ => {}
                    }
                    return Ok(Some(Part::Body(body)));
                }
                (State::ChunkSize { size: Some(0) } | State::ChunkExtension { size: 0 }, b'\n') => {
                    State::Trailer {
                        line_is_empty: true,
                    }
                }
                (State::ChunkSize { size: Some(size) } | State::ChunkExtension { size }, b'\n') => {
                    State::ChunkData { left: *size }
                }
                (State::ChunkSize { size: Some(size) }, b'\r' | b';' | b' ' | b'\t')
                | (State::ChunkExtension { size }, _) => State::ChunkExtension { size: *size },
                (State::ChunkSize { size }, _) => {
                    let longer = char::from(byte).to_digit(16).and_then(|digit| {
                        Some(size.unwrap_or(0).checked_mul(16)? + u64::from(digit))
                    });
                    State::ChunkSize {
                        size: Some(
                            longer
                                .ok_or_else(|| Fault::not_http("a chunk's size is not a number"))?,
                        ),
                    }
                }
                (State::ChunkEnd, b'\r') => State::ChunkEnd,
                (State::ChunkEnd, b'\n') => State::ChunkSize { size: None },
                (State::ChunkEnd, _) => {
                    return Err(Fault::not_http("a chunk is longer than its size"));
                }
                (
                    State::Trailer {
                        line_is_empty: true,
                    },
                    b'\n',
                ) => State::Ended,
                (State::Trailer { line_is_empty }, _) => State::Trailer {
                    line_is_empty: byte == b'\n' || (*line_is_empty && byte == b'\r'),
                },
            };
            *input = rest;
        }
        Ok(None)
    }

    /// Whether the whole response has been read.
    pub fn has_ended(&self) -> bool {
        matches!(self.0, State::Ended)
    }

    /// Whether any byte of the response has come.
    pub fn has_begun(&self) -> bool {
        !matches!(&self.0, State::Head(seen) if seen.is_empty())
    }

    /// The connection has closed, which ends only a body that has no other framing.
    pub fn close(&mut self) -> Result<(), Fault> {
        if !matches!(
            self.0,
            State::UntilClose | State::Trailer { .. } | State::Ended
        ) {
            return Err(if self.has_begun() {
                Fault::closed_before_the_end()
            } else {
                Fault::closed_with_no_reply()
            });
        }
        self.0 = State::Ended;
        Ok(())
    }
}

/// Consumes input up to the end of one head, and gives it unless it is incomplete or interim.
fn read_head(seen: &mut Vec<u8>, input: &mut &[u8]) -> Result<Option<(Head, State)>, Fault> {
    let earlier = seen.len();
    let fresh = &input[..input.len().min(MAX_HEAD_BYTES - earlier)];
    // A head mostly comes whole, and is then read where it lies.
    let bytes = if earlier == 0 {
        fresh
    } else {
        seen.extend_from_slice(fresh);
        &seen[..]
    };
    let mut headers = [MaybeUninit::uninit(); MAX_HEADERS];
    let mut response = httparse::Response::new(&mut []);
    let mut config = httparse::ParserConfig::default();
    config
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true);
    let httparse::Status::Complete(length) = config
        .parse_response_with_uninit_headers(&mut response, bytes, &mut headers)
        .map_err(Fault::not_http)?
    else {
        if earlier == 0 {
            seen.extend_from_slice(fresh);
        }
        *input = &input[fresh.len()..];
        return if seen.len() < MAX_HEAD_BYTES {
            Ok(None)
        } else {
            Err(Fault::not_http("its headers are over 256 KiB"))
        };
    };
    *input = &input[length - earlier..];
    let final_head = (response.code >= Some(200))
        .then(|| interpret(&response))
        .transpose()?;
    seen.clear();
    Ok(final_head)
}

/// The items of a header's list that say anything.
fn tokens_of(header: &[u8]) -> impl Iterator<Item = &[u8]> {
    header
        .split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|token| !token.is_empty() && !token.eq_ignore_ascii_case(b"identity"))
}

/// Fails if the value of a `Content-Encoding` header names any coding, since none is ever asked for.
pub fn check_encoding(header: &str) -> Result<(), Fault> {
    refuse_codings(tokens_of(header.as_bytes()))
}

fn refuse_codings<'a>(mut codings: impl Iterator<Item = &'a [u8]>) -> Result<(), Fault> {
    let Some(coding) = codings.next() else {
        return Ok(());
    };
    let coding = String::from_utf8_lossy(coding).to_lowercase();
    Err(Fault::new(
        FaultKind::Protocol,
        format!("the reply is encoded as `{coding}`, which was not asked for"),
    ))
}

/// The values of the headers with this name.
fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    headers
        .iter()
        .filter(move |header| header.name.eq_ignore_ascii_case(name))
        .map(|header| header.value)
}

/// The items of all the lists with this name.
fn tokens<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    values(headers, name).flat_map(tokens_of)
}

/// Gives the head, and the state in which its body begins.
fn interpret(response: &httparse::Response) -> Result<(Head, State), Fault> {
    let headers = &*response.headers;
    let status = response.code.unwrap_or_default();
    let codings = || tokens(headers, "transfer-encoding");
    let is_chunked = codings()
        .last()
        .is_some_and(|coding| coding.eq_ignore_ascii_case(b"chunked"));
    if status < 300 {
        refuse_codings(codings().take(codings().count() - usize::from(is_chunked)))?;
    }
    let mut head = Head::read(status, headers)?;
    let mut lengths = tokens(headers, "content-length");
    let body = match lengths.next() {
        _ if status == 204 || status == 304 => State::Ended,
        _ if is_chunked => State::ChunkSize { size: None },
        None => State::UntilClose,
        Some(length) => match String::from_utf8_lossy(length)
            .parse()
            .ok()
            .filter(|_| lengths.all(|other| other == length))
        {
            Some(0) => State::Ended,
            Some(left) => State::Counted { left },
            None => return Err(Fault::not_http("its Content-Length is not one number")),
        },
    };
    let says = |option: &[u8]| {
        tokens(headers, "connection").any(|token| token.eq_ignore_ascii_case(option))
    };
    head.keeps_alive = !matches!(body, State::UntilClose)
        && !says(b"close")
        && (response.version == Some(1) || says(b"keep-alive"));
    Ok((head, body))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status, whether the connection is kept, and the body, read in pieces up to a close.
    fn read(response: &str, piece_bytes: usize) -> Result<(u16, bool, String), String> {
        let (mut parser, mut head, mut body) =
            (ResponseParser::default(), Head::default(), Vec::new());
        for mut piece in response.as_bytes().chunks(piece_bytes) {
            while let Some(part) = parser
                .next_part(&mut piece)
                .map_err(|fault| fault.message)?
            {
                match part {
                    Part::Head(read) => head = read,
                    Part::Body(bytes) => body.extend_from_slice(bytes),
                }
            }
        }
        assert!(
            parser.has_ended() || !head.keeps_alive || parser.close().is_err(),
            "{response:?} was left open"
        );
        parser.close().map_err(|fault| fault.message)?;
        Ok((
            head.status,
            head.keeps_alive,
            String::from_utf8(body).unwrap(),
        ))
    }

    const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";

    #[test]
    fn every_framing_gives_the_body_however_it_is_split() {
        for (response, status, keeps_alive, body) in [
            (format!("{CHUNKED}2\r\nab\r\n00A;x=\"y\"\r\n0123456789\r\n0\r\n\r\n"), 200, true, "ab0123456789"),
            (format!("{CHUNKED}2 \nab\n0\r\nTrailer: x\r\n\r\nnext"), 200, true, "ab"),
            (
                "HTTP/1.1 200\r\ncontent-length: 9\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n".into(),
                200,
                true,
                "a",
            ),
            ("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 503 No\r\nContent-Length: 2, 2\r\n\r\nabc".into(), 503, true, "ab"),
            ("HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 0\r\n\r\n".into(), 200, false, ""),
            ("HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na".into(), 200, false, "a"),
            ("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\na".into(), 200, true, "a"),
            ("HTTP/1.1 200 OK\nFolded: a\n b\n\nuntil the close".into(), 200, false, "until the close"),
            ("HTTP/1.1 204 No Content\r\n\r\n".into(), 204, true, ""),
        ] {
            for piece_bytes in 1..=response.len() {
                assert_eq!(
                    read(&response, piece_bytes),
                    Ok((status, keeps_alive, body.into())),
                    "{response:?} by {piece_bytes}"
                );
            }
        }
    }

    #[test]
    fn broken_framing_is_a_fault_that_names_it() {
        for (response, words) in [
            (String::new(), "with no reply"),
            ("HTTP/1.1 200 OK\r\n".into(), "before the reply's end"),
            (
                "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nab".into(),
                "before the reply's end",
            ),
            (format!("{CHUNKED}2\r\nab\r\n"), "before the reply's end"),
            (format!("{CHUNKED}2\r\nabc\r\n"), "longer than its size"),
            (format!("{CHUNKED}data: x\n"), "not a number"),
            (format!("{CHUNKED}{}\r\n", "f".repeat(17)), "not a number"),
            (
                "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab".into(),
                "not one number",
            ),
            (
                "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n".into(),
                "`gzip`",
            ),
            (
                format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(MAX_HEAD_BYTES)),
                "over 256 KiB",
            ),
        ] {
            assert!(
                read(&response, 4096).is_err_and(|message| message.contains(words)),
                "{words}"
            );
        }
    }
}
