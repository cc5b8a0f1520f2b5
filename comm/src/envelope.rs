//! What messages are matched by.

use transom_transport::Header;

use crate::{Context, Rank, Tag};

const ANY_SOURCE: u32 = u32::MAX;
const ANY_TAG: Tag = -1;

/// What a message is matched by (section 3.2.3). A receive's may hold wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Envelope {
    pub context: Context,
    pub source: u32,
    pub tag: Tag,
}

impl Envelope {
    #[inline]
    pub fn new(context: Context, source: Option<Rank>, tag: Option<Tag>) -> Self {
        Self {
            context,
            source: source.map_or(ANY_SOURCE, |rank| rank as u32),
            tag: tag.unwrap_or(ANY_TAG),
        }
    }

    #[inline]
    pub fn of(header: Header) -> Self {
        Self { context: Context(header.context), source: header.source, tag: header.tag }
    }

    /// The tag, unless it is the wildcard.
    pub fn tag(self) -> Option<Tag> {
        (self.tag != ANY_TAG).then_some(self.tag)
    }

    /// Whether a receive with this envelope takes `message`.
    #[inline]
    pub fn accepts(self, message: Envelope) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == ANY_SOURCE)
            && (self.tag == message.tag || self.tag == ANY_TAG)
    }

    /// The envelopes of all receives that take a message with this one.
    pub fn patterns(self) -> [Envelope; 4] {
        let any_source = Self { source: ANY_SOURCE, ..self };
        [self, any_source, Self { tag: ANY_TAG, ..self }, Self { tag: ANY_TAG, ..any_source }]
    }
}
