//! Whom a message is for, and which messages a receive takes.

use transom_comm::Pattern;

use crate::{Rank, Tag};

/// In place of a source or a tag: any will do.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Where a message goes: a rank, or an `Option` of one. Sending to `None` does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub(crate) Option<Rank>);

/// Where a message may come from: a rank, [`Any`], or an `Option` of a rank.
/// Receiving from `None` does nothing.
#[derive(Clone, Copy, Debug)]
pub struct SourcePattern(Option<Option<Rank>>);

/// Which tag a message may have: one tag, or [`Any`].
#[derive(Clone, Copy, Debug)]
pub struct TagPattern(Option<Tag>);

macro_rules! conversions {
    ($($to:ident: |$value:tt: $from:ty| $inner:expr;)*) => {$(
        impl From<$from> for $to {
            #[inline]
            fn from($value: $from) -> Self {
                $to($inner)
            }
        }
    )*};
}

conversions! {
    Peer: |rank: Rank| Some(rank);
    Peer: |rank: Option<Rank>| rank;
    SourcePattern: |rank: Rank| Some(Some(rank));
    SourcePattern: |rank: Option<Rank>| rank.map(Some);
    SourcePattern: |_: Any| Some(None);
    TagPattern: |tag: Tag| Some(tag);
    TagPattern: |_: Any| None;
}

/// `None` if the source is nobody.
#[inline]
pub(super) fn pattern(
    from: impl Into<SourcePattern>,
    tag: impl Into<TagPattern>,
) -> Option<Pattern> {
    Some(Pattern { source: from.into().0?, tag: tag.into().0 })
}
