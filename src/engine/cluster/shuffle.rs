//! Makes a shuffle exact, whatever Ballista repeats or drops.
//!
//! Each attempt at a task numbers the messages that it sends to each receiver, and ends them with a *trailer*
//! that has the next number. From each sender a receiver takes one attempt that is whole, and nothing of any other.
//! Two receivers may take different attempts, so every attempt must give a row to the same receiver.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};

use crate::model::{Code, Error, Result};
use crate::storage::checksum;

pub struct Message {
    /// A task of the next stage.
    pub receiver: u32,
    pub bytes: Bytes,
}

pub type Transport<'a> = &'a (dyn Fn(Message) -> Result<()> + Sync);

#[derive(Clone, Copy)]
struct Header {
    receiver: u32,
    sender: u32,
    attempt: u64,
    sequence: u32,
    is_trailer: bool,
}

impl Header {
    /// The header and a checksum follow the payload, so that the payload keeps its alignment.
    const BYTES: usize = 4 + 4 + 8 + 4 + 4;

    fn append_to(self, mut payload: Vec<u8>) -> Message {
        payload.put_u32_le(self.receiver);
        payload.put_u32_le(self.sender);
        payload.put_u64_le(self.attempt);
        payload.put_u32_le(self.sequence);
        payload.put_u32_le(self.is_trailer.into());
        payload.put_u64_le(checksum(0, &payload));
        Message {
            receiver: self.receiver,
            bytes: payload.into(),
        }
    }

    fn split_from(message: &Bytes) -> Option<(Self, Bytes)> {
        let (checked, stated) = message.split_last_chunk::<8>()?;
        if checksum(0, checked) != u64::from_le_bytes(*stated) {
            return None;
        }
        let (payload, mut fields) = checked.split_at(checked.len().checked_sub(Self::BYTES)?);
        let header = Self {
            receiver: fields.get_u32_le(),
            sender: fields.get_u32_le(),
            attempt: fields.get_u64_le(),
            sequence: fields.get_u32_le(),
            is_trailer: fields.get_u32_le() == 1,
        };
        Some((header, message.slice_ref(payload)))
    }
}

/// One attempt at sending a task's output.
pub struct Sender<'a> {
    transport: Transport<'a>,
    /// That of the next message to each receiver.
    headers: Vec<Header>,
}

impl<'a> Sender<'a> {
    pub fn new(sender: u32, receivers: usize, transport: Transport<'a>) -> Self {
        let (attempt, _) = uuid::Uuid::new_v4().as_u64_pair();
        let header = |receiver| Header {
            receiver,
            sender,
            attempt,
            sequence: 0,
            is_trailer: false,
        };
        Self {
            transport,
            headers: (0..receivers as u32).map(header).collect(),
        }
    }

    pub fn send(&mut self, receiver: usize, payload: Vec<u8>) -> Result<()> {
        let header = self.headers[receiver];
        self.headers[receiver].sequence += 1;
        (self.transport)(header.append_to(payload))
    }

    /// The first receiver gets `summary`, and the others an empty one.
    pub fn finish(self, mut summary: Vec<u8>) -> Result<()> {
        for header in self.headers {
            let trailer = Header {
                is_trailer: true,
                ..header
            };
            (self.transport)(trailer.append_to(std::mem::take(&mut summary)))?;
        }
        Ok(())
    }
}

/// What has come of one attempt.
struct Arrivals<T> {
    payloads: BTreeMap<u32, T>,
    /// The count of payloads, and the summary.
    trailer: Option<(u32, Bytes)>,
}

impl<T> Arrivals<T> {
    fn into_whole(self) -> Option<Sent<T>> {
        let (count, summary) = self.trailer?;
        self.payloads.keys().copied().eq(0..count).then(|| Sent {
            payloads: self.payloads.into_values().collect(),
            summary,
        })
    }
}

/// All that one task sent to one receiver, in its order.
pub struct Sent<T> {
    pub payloads: Vec<T>,
    pub summary: Bytes,
}

type Attempts<T> = BTreeMap<u64, Arrivals<T>>;

/// Collects the messages of one stage.
pub struct StageCollector<T> {
    /// By receiver, and then by sender.
    arrived: BTreeMap<u32, BTreeMap<u32, Attempts<T>>>,
}

impl<T> Default for StageCollector<T> {
    fn default() -> Self {
        Self {
            arrived: BTreeMap::new(),
        }
    }
}

pub fn incomplete() -> Error {
    Code::Unavailable.because(
        "Rows were lost or damaged between two executors. Check them, or submit the job with \"engine\": \"embedded\".",
    )
}

impl<T> StageCollector<T> {
    /// `store` is called for a payload that has not come before.
    pub fn accept(&mut self, message: &Bytes, store: impl FnOnce(Bytes) -> Result<T>) -> Result<()> {
        let (header, payload) = Header::split_from(message).ok_or_else(incomplete)?;
        let attempts = self
            .arrived
            .entry(header.receiver)
            .or_default()
            .entry(header.sender)
            .or_default();
        let arrivals = attempts.entry(header.attempt).or_insert(Arrivals {
            payloads: BTreeMap::new(),
            trailer: None,
        });
        if header.is_trailer {
            arrivals.trailer = Some((header.sequence, Bytes::copy_from_slice(&payload)));
        } else if let std::collections::btree_map::Entry::Vacant(place) = arrivals.payloads.entry(header.sequence) {
            place.insert(store(payload)?);
        }
        Ok(())
    }

    /// For each receiver for which anything came, what each sender sent. One for which nothing came sends nothing in turn,
    /// and is missed by the stage after it.
    pub fn finish(self, senders: usize) -> Result<BTreeMap<u32, Vec<Sent<T>>>> {
        let mut deliveries = BTreeMap::new();
        for (receiver, by_sender) in self.arrived {
            if !by_sender.keys().copied().eq(0..senders as u32) {
                return Err(incomplete());
            }
            let whole = |attempts: Attempts<T>| attempts.into_values().find_map(Arrivals::into_whole);
            let sent: Option<_> = by_sender.into_values().map(whole).collect();
            deliveries.insert(receiver, sent.ok_or_else(incomplete)?);
        }
        Ok(deliveries)
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// The messages of one attempt, whose payloads are the bytes of `text`.
    fn attempt(sender: u32, text: &str) -> Vec<Bytes> {
        let sent = Mutex::new(Vec::new());
        let transport = |message: Message| {
            sent.lock().push(message.bytes);
            Ok(())
        };
        let mut sender = Sender::new(sender, 1, &transport);
        text.bytes().for_each(|byte| sender.send(0, vec![byte]).unwrap());
        sender.finish(Vec::new()).unwrap();
        sent.into_inner()
    }

    fn receive(messages: &[Bytes]) -> Result<String> {
        let mut inbox = StageCollector::default();
        messages
            .iter()
            .try_for_each(|message| inbox.accept(message, |payload| Ok(char::from(payload[0]))))?;
        Ok(inbox.finish(2)?[&0].iter().flat_map(|sent| &sent.payloads).collect())
    }

    #[test]
    fn repeats_and_cut_attempts_change_nothing_in_any_order() {
        let first = attempt(0, "abc");
        let mut messages = [
            &first,
            &first,
            &attempt(0, "abc"),
            &attempt(1, "de")[..1],
            &attempt(1, "de"),
        ]
        .concat();
        for seed in 0..100 {
            fastrand::Rng::with_seed(seed).shuffle(&mut messages);
            assert_eq!(receive(&messages).unwrap(), "abcde");
        }
    }

    #[test]
    fn any_lost_or_changed_message_is_noticed() {
        let whole = [attempt(0, "abc"), attempt(1, "")].concat();
        for (position, message) in whole.iter().enumerate() {
            let mut others = whole.clone();
            others.remove(position);
            assert!(receive(&others).is_err());
            for byte in 0..message.len() {
                let mut changed = message.to_vec();
                changed[byte] ^= 1;
                assert!(receive(&[others.clone(), vec![changed.into()]].concat()).is_err());
            }
        }
    }
}
