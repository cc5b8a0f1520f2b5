//! libfabric's structures, as far as they are used. Later versions only add fields at their ends.
//!
//! The library exports few functions. The others are entries in each object's tables.

use std::ffi::{c_char, c_int, c_void};

use crate::Span;

/// 1.11, of 2020. The library behaves as that version did, whichever it is.
pub const API_VERSION: u32 = 1 << 16 | 11;

// Capabilities, which also name kinds of access, and flags.
pub const FI_MSG: u64 = 1 << 1;
pub const FI_RMA: u64 = 1 << 2;
pub const FI_READ: u64 = 1 << 8;
pub const FI_WRITE: u64 = 1 << 9;
pub const FI_RECV: u64 = 1 << 10;
pub const FI_SEND: u64 = 1 << 11;
pub const FI_REMOTE_READ: u64 = 1 << 12;
pub const FI_REMOTE_WRITE: u64 = 1 << 13;
pub const FI_COMPLETION: u64 = 1 << 24;
pub const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
pub const FI_HMEM: u64 = 1 << 47;
pub const FI_REMOTE_COMM: u64 = 1 << 52;
pub const FI_SOURCE: u64 = 1 << 57;

// Modes.
pub const FI_CONTEXT2: u64 = 1 << 52;
pub const FI_CONTEXT: u64 = 1 << 59;
pub const FI_MR_LOCAL: c_int = 1 << 2;
pub const FI_MR_VIRT_ADDR: c_int = 1 << 4;
pub const FI_MR_ALLOCATED: c_int = 1 << 5;
pub const FI_MR_PROV_KEY: c_int = 1 << 6;
pub const FI_MR_ENDPOINT: c_int = 1 << 9;
pub const FI_MR_HMEM: c_int = 1 << 10;

pub const FI_HMEM_CUDA: c_int = 1;
pub const FI_EP_RDM: c_int = 3;
pub const FI_THREAD_DOMAIN: c_int = 3;
pub const FI_RM_ENABLED: c_int = 2;
pub const FI_CQ_FORMAT_MSG: c_int = 2;
pub const FI_WAIT_NONE: c_int = 0;
pub const FI_WAIT_FD: c_int = 3;
pub const FI_GETWAIT: c_int = 5;
pub const FI_ENABLE: c_int = 6;
pub const FI_ADDR_UNSPEC: u64 = u64::MAX;
pub const FI_NAME_MAX: usize = 64;
pub const FI_EAVAIL: isize = 259;

pub type Opaque = *mut c_void;
type Unused = usize;

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    _addresses: [Unused; 6],
    pub tx_attr: *mut TxAttr,
    _rx_attr: Unused,
    pub ep_attr: *mut EpAttr,
    pub domain_attr: *mut DomainAttr,
    pub fabric_attr: *mut FabricAttr,
}

#[repr(C)]
pub struct TxAttr {
    _caps_and_mode: [u64; 2],
    pub op_flags: u64,
    _orders: [u64; 2],
    pub inject_size: usize,
}

#[repr(C)]
pub struct EpAttr {
    pub kind: c_int,
    _protocol: [u32; 2],
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttr {
    _domain: Unused,
    pub name: *const c_char,
    pub threading: c_int,
    _progress: [c_int; 2],
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
    pub mr_key_size: usize,
}

#[repr(C)]
pub struct FabricAttr {
    _fabric_and_name: [Unused; 2],
    pub prov_name: *const c_char,
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub kind: c_int,
    pub rest: [Unused; 5],
}

#[derive(Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub rest: [Unused; 2],
}

#[derive(Default)]
#[repr(C)]
pub struct MrAttr {
    pub iov: *const Span,
    pub iov_count: usize,
    pub access: u64,
    pub offset: u64,
    pub requested_key: u64,
    pub context_and_key: [Unused; 3],
    /// Both are 0 for the host's memory.
    pub interface: c_int,
    pub device: u64,
    pub rest: [Unused; 7],
}

/// An operation that has completed.
#[derive(Clone, Copy, Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct CqEntry {
    pub context: usize,
    pub flags: u64,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct CqError {
    pub context: usize,
    pub details: [Unused; 6],
    pub error: c_int,
    pub provider_error: c_int,
    pub rest: [Unused; 6],
}

#[repr(C)]
pub struct RmaIov {
    pub address: u64,
    pub len: usize,
    pub key: u64,
}

#[repr(C)]
pub struct RmaMessage {
    pub iov: *const Span,
    pub descriptors: *const usize,
    pub iov_count: usize,
    pub peer: u64,
    pub rma_iov: *const RmaIov,
    pub rma_iov_count: usize,
    pub context: usize,
    pub data: u64,
}

/// The start of every object.
#[repr(C)]
pub struct Fid {
    _class_and_context: [Unused; 2],
    pub ops: &'static FidOps,
}

#[repr(C)]
pub struct FidOps {
    _size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, Opaque) -> c_int,
}

/// An object whose own tables, or fields, follow.
#[repr(C)]
pub struct Object<T> {
    pub fid: Fid,
    pub own: T,
}

pub type FabricObject = Object<&'static FabricOps>;
pub type Domain = Object<DomainTables>;
pub type AddressVector = Object<&'static AvOps>;
pub type CompletionQueue = Object<&'static CqOps>;
pub type Ep = Object<EpTables>;
pub type Mr = Object<MrFields>;

type Open<Parent, Attr, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attr, *mut *mut Child, Opaque) -> c_int;

#[repr(C)]
pub struct FabricOps {
    _size: usize,
    pub domain: Open<FabricObject, Info, Domain>,
    _others: [Unused; 3],
    pub trywait: unsafe extern "C" fn(*mut FabricObject, *mut *mut Fid, c_int) -> c_int,
}

#[repr(C)]
pub struct DomainTables {
    pub ops: &'static DomainOps,
    pub mr: &'static MrOps,
}

#[repr(C)]
pub struct DomainOps {
    _size: usize,
    pub av_open: Open<Domain, AvAttr, AddressVector>,
    pub cq_open: Open<Domain, CqAttr, CompletionQueue>,
    pub endpoint: Open<Domain, Info, Ep>,
}

#[repr(C)]
pub struct MrOps {
    _others: [Unused; 3],
    pub regattr: unsafe extern "C" fn(*mut Domain, *const MrAttr, u64, *mut *mut Mr) -> c_int,
}

#[repr(C)]
pub struct MrFields {
    pub descriptor: usize,
    pub key: u64,
}

#[repr(C)]
pub struct AvOps {
    _size: usize,
    pub insert:
        unsafe extern "C" fn(*mut AddressVector, *const u8, usize, *mut u64, u64, Opaque) -> c_int,
}

#[repr(C)]
pub struct CqOps {
    _size: usize,
    pub read: unsafe extern "C" fn(*mut CompletionQueue, *mut CqEntry, usize) -> isize,
    _readfrom: Unused,
    pub readerr: unsafe extern "C" fn(*mut CompletionQueue, *mut CqError, u64) -> isize,
}

#[repr(C)]
pub struct EpTables {
    _ops: Unused,
    pub cm: &'static CmOps,
    pub msg: &'static MsgOps,
    pub rma: &'static RmaOps,
}

#[repr(C)]
pub struct CmOps {
    _others: [Unused; 2],
    pub getname: unsafe extern "C" fn(*mut Ep, *mut u8, *mut usize) -> c_int,
}

/// Takes a buffer's address, its length, its descriptor, the peer and the context.
type Post = unsafe extern "C" fn(*mut Ep, usize, usize, usize, u64, usize) -> isize;
type PostRma = unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize;

#[repr(C)]
pub struct MsgOps {
    _size: usize,
    pub recv: Post,
    _other_receives: [Unused; 2],
    pub send: Post,
    _other_sends: [Unused; 2],
    pub inject: unsafe extern "C" fn(*mut Ep, *const u8, usize, u64) -> isize,
}

#[repr(C)]
pub struct RmaOps {
    _others: [Unused; 3],
    pub readmsg: PostRma,
    _other_writes: [Unused; 2],
    pub writemsg: PostRma,
}
