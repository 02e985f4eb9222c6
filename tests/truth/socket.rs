//! A socket that notes when bytes reached the kernel, and when they were handed to it.

use std::cell::Cell;
use std::io::{self, ErrorKind, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

/// A read has the time of its last packet, so a request's first read is kept short.
const FIRST_READ_BYTES: usize = 4096;

/// Each "first" is since it was last taken.
#[derive(Default)]
pub struct Stamps {
    pub first_arrival: Cell<Option<SystemTime>>,
    pub last_arrival: Cell<Option<SystemTime>>,
    pub first_write: Cell<Option<SystemTime>>,
}

pub struct Socket {
    stream: TcpStream,
    stamps: Rc<Stamps>,
}

pub fn ask_for_stamps(socket: &impl AsFd) -> nix::Result<()> {
    setsockopt(socket, sockopt::ReceiveTimestampns, &true)
}

impl Socket {
    pub fn new(stream: TcpStream, stamps: Rc<Stamps>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, stamps })
    }

    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let first_arrival = self.stamps.first_arrival.get();
        let room = match first_arrival {
            Some(_) => buffer.len(),
            None => buffer.len().min(FIRST_READ_BYTES),
        };
        let mut parts = [IoSliceMut::new(&mut buffer[..room])];
        let mut control = nix::cmsg_space!(TimeSpec);
        let socket = self.stream.as_raw_fd();
        let message = recvmsg::<()>(socket, &mut parts, Some(&mut control), MsgFlags::empty())?;
        let arrival = match message.cmsgs()?.next() {
            Some(ControlMessageOwned::ScmTimestampns(time)) => UNIX_EPOCH + Duration::from(time),
            _ => SystemTime::now(),
        };
        let stamps = &self.stamps;
        stamps.first_arrival.set(first_arrival.or(Some(arrival)));
        stamps.last_arrival.set(Some(arrival));
        Ok(message.bytes)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream.poll_read_ready(cx))?;
            let receive = || self.receive(buffer.initialize_unfilled());
            match self.stream.try_io(Interest::READABLE, receive) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                received => return Poll::Ready(received.map(|length| buffer.advance(length))),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.stream.poll_write_ready(cx))?;
        let first_write = &self.stamps.first_write;
        first_write.set(first_write.get().or_else(|| Some(SystemTime::now())));
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
