//! A ping-pong with nothing but libfabric: one send, one receive, and polling.

use transom_transport::libfabric::{Context, CqEntry, Local, Port, Provider};
use transom_transport::{Access, Span};

use crate::Result;
use crate::measure::nanoseconds;
use crate::messages::{TARGET_BYTES, trips};

/// A second endpoint of each rank, which is never closed.
pub struct BareFabric {
    port: Port,
    peer: u64,
    /// For sending and for receiving.
    buffers: [Local; 2],
    /// The receives that have completed and not been waited for.
    arrived: usize,
}

impl BareFabric {
    pub fn connect(world: &transom::Communicator, provider: &Provider) -> Result<BareFabric> {
        let mut port = Port::open(provider, false)?;
        let mut names = [port.name; 2];
        (0..2).try_for_each(|rank| world.broadcast(&mut names[rank][..], rank))?;
        let peer = port.insert(&names[1 - world.rank()])?;
        let mut buffer = || -> Result<Local> {
            let address = vec![1_u8; TARGET_BYTES].leak().as_mut_ptr().expose_provenance();
            let span = Span { address, len: TARGET_BYTES };
            // SAFETY: the memory is leaked.
            let registration = unsafe { port.register(span, Access::Slots) }?;
            let descriptor = if port.needs_descriptors() { registration.descriptor } else { 0 };
            Ok(Local { span, descriptor, context: Box::leak(Box::<Context>::default()).address() })
        };
        let buffers = [buffer()?, buffer()?];
        let mut bare = BareFabric { port, peer, buffers, arrived: 0 };
        bare.post_receive().map(|()| bare)
    }

    /// Half the nanoseconds of a message there and back.
    pub fn hop(&mut self, len: usize) -> Result<f64> {
        let is_first = transom_comm::host().rank() == 0;
        let round_trip = || -> Result<()> {
            if !is_first {
                self.await_message()?;
            }
            self.send(len)?;
            if is_first { self.await_message() } else { Ok(()) }
        };
        Ok(nanoseconds(trips(len), round_trip)? / 2.0)
    }

    fn post_receive(&mut self) -> Result<()> {
        // SAFETY: the buffer and its context are leaked, and serve one receive at a time.
        while !unsafe { self.port.receive(self.buffers[1]) }? {
            self.poll()?;
        }
        Ok(())
    }

    fn await_message(&mut self) -> Result<()> {
        while self.arrived == 0 {
            self.poll()?;
        }
        self.arrived -= 1;
        self.post_receive()
    }

    fn send(&mut self, len: usize) -> Result<()> {
        let whole = self.buffers[0];
        let (local, peer) = (Local { span: Span { len, ..whole.span }, ..whole }, self.peer);
        let injects = len <= self.port.longest_inject.min(64);
        // SAFETY: as for a receive, and the peer is the port's.
        let post = |port: &mut Port| unsafe {
            if injects { port.inject(&[1; 64][..len], peer) } else { port.send(local, peer) }
        };
        while !post(&mut self.port)? {
            self.poll()?;
        }
        while !injects && !self.poll()? {}
        Ok(())
    }

    /// Says whether the send has completed.
    fn poll(&mut self) -> Result<bool> {
        let mut room = [CqEntry::default(); 2];
        let entries = self.port.poll(&mut room).map_err(|failure| failure.cause)?;
        let receives = entries.iter().filter(|it| it.context == self.buffers[1].context).count();
        self.arrived += receives;
        Ok(entries.len() > receives)
    }
}
