//! Whether hosts talk through libfabric, and through which of its providers.

use std::ffi::{CStr, CString, c_char, c_int};
use std::net::IpAddr;
use std::ptr::{null, null_mut};
use std::{fmt, fs, iter};

use super::abi::*;
use super::slots::SLOT_BYTES;
use crate::library::Library;
use crate::threads::without_signals;
use crate::{Error, Result, settings};

const LIBRARY: &str = "libfabric.so.1";
/// The providers that drive hardware, and where Linux lists that.
const HARDWARE: [&str; 5] = ["cxi", "efa", "opx", "psm2", "verbs"];
const DEVICES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];

/// What carries records between the hosts of a job.
pub enum Choice {
    /// With the reason.
    Tcp(String),
    /// The same.
    Libfabric(Provider, &'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Calls {
    getinfo: unsafe extern "C" fn(
        u32,
        *const c_char,
        *const c_char,
        u64,
        *const Info,
        *mut *mut Info,
    ) -> c_int,
    dupinfo: unsafe extern "C" fn(*const Info) -> *mut Info,
    freeinfo: unsafe extern "C" fn(*mut Info),
    pub fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut FabricObject, Opaque) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// One of libfabric's ways to reach other hosts.
pub struct Provider {
    pub(super) calls: Calls,
    /// Never freed, since some providers keep pointers into it.
    pub(super) info: *mut Info,
    /// Such as `verbs;ofi_rxm`.
    pub(super) name: String,
    domain: String,
}

impl fmt::Display for Provider {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "libfabric's provider {} on {}", self.name, self.domain)
    }
}

/// Chooses for a process that other hosts reach at `interface`.
pub fn choose(interface: IpAddr) -> Result<Choice> {
    let demands_cipher = settings::ENCRYPT.text().is_some() && settings::ENCRYPT.is_on()?;
    let has_device = |class| fs::read_dir(class).is_ok_and(|mut all| all.next().is_some());
    let tcp = |reason: &str| Ok(Choice::Tcp(reason.into()));
    match settings::NETWORK.choice()? {
        "tcp" => tcp("TRANSOM_NETWORK asks for it"),
        "libfabric" if demands_cipher => {
            Err(Error::Libfabric("it does not encrypt, as TRANSOM_ENCRYPT demands".into()))
        }
        "libfabric" => Ok(Choice::Libfabric(find(Some(interface))?, "TRANSOM_NETWORK asks for it")),
        _ if demands_cipher => tcp("TRANSOM_ENCRYPT is set, and libfabric does not encrypt"),
        // Loading the library takes longer than all the rest of start-up.
        _ if !DEVICES.into_iter().any(has_device) && std::env::var_os("FI_PROVIDER").is_none() => {
            tcp("this host has no RDMA device")
        }
        _ => match find(None) {
            Ok(provider) => Ok(Choice::Libfabric(provider, "it drives this host's hardware")),
            Err(Error::Libfabric(cause)) => tcp(&format!("libfabric is of no use: {cause}")),
            Err(error) => Err(error),
        },
    }
}

/// The first provider for hardware, or else the first that can listen on `interface`.
fn find(interface: Option<IpAddr>) -> Result<Provider> {
    let search = || {
        let calls = Calls::load().map_err(|error| Error::Libfabric(error.to_string()))?;
        let is_hardware = |name: &str| HARDWARE.iter().any(|it| name.starts_with(it));
        let for_gpus = transom_gpu::is_expected().then(|| calls.first(None, FI_HMEM, is_hardware));
        let found = for_gpus.flatten().or_else(|| calls.first(None, 0, is_hardware));
        found.or_else(|| calls.first(Some(interface?), 0, |_| true)).ok_or_else(|| {
            let kind = interface.map_or("for hardware".into(), |ip| format!("at {ip}"));
            let only = std::env::var("FI_PROVIDER").map(|it| format!(" in FI_PROVIDER={it}"));
            Error::Libfabric(format!(
                "no provider {kind}{} has reliable unconnected endpoints with messages, RMA and \
                 completion on delivery",
                only.unwrap_or_default()
            ))
        })
    };
    without_signals(search).map_err(Error::trying_to("block signals"))?
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into()
}

impl Calls {
    fn load() -> Result<Calls> {
        let library = Library::load(LIBRARY)?;
        // SAFETY: these are the signatures of `rdma/fabric.h`.
        Ok(unsafe {
            Calls {
                getinfo: library.function("fi_getinfo")?,
                dupinfo: library.function("fi_dupinfo")?,
                freeinfo: library.function("fi_freeinfo")?,
                fabric: library.function("fi_fabric")?,
                strerror: library.function("fi_strerror")?,
            }
        })
    }

    /// The words for an error's number, of either sign.
    pub fn words(self, error: isize) -> String {
        // SAFETY: it gives static text for any number.
        unsafe { string((self.strerror)(error.unsigned_abs() as c_int)) }
    }

    /// What Transom needs, with `further` capabilities, and what it puts up with. It asks for no order and no atomics.
    fn hints(self, further: u64) -> Option<*mut Info> {
        // SAFETY: without an original it gives zeroed structures, or null.
        unsafe {
            let hints = (self.dupinfo)(null()).as_mut()?;
            (hints.caps, hints.mode) =
                (FI_MSG | FI_RMA | FI_REMOTE_COMM | further, FI_CONTEXT | FI_CONTEXT2);
            (*hints.ep_attr).kind = FI_EP_RDM;
            (*hints.ep_attr).max_msg_size = SLOT_BYTES;
            (*hints.tx_attr).op_flags = FI_DELIVERY_COMPLETE;
            let domain = &mut *hints.domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            domain.mr_mode =
                FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            domain.mr_mode |= if further & FI_HMEM != 0 { FI_MR_HMEM } else { 0 };
            Some(hints)
        }
    }

    fn first(
        self,
        source: Option<IpAddr>,
        further: u64,
        wants: impl Fn(&str) -> bool,
    ) -> Option<Provider> {
        let node = source.and_then(|ip| CString::new(ip.to_string()).ok());
        let (node, flags) = node.as_ref().map_or((null(), 0), |node| (node.as_ptr(), FI_SOURCE));
        let (hints, mut list) = (self.hints(further)?, null_mut());
        // SAFETY: the list is null or the library's, with all attributes, until it is freed here.
        unsafe {
            let status = (self.getinfo)(API_VERSION, node, null(), flags, hints, &mut list);
            (self.freeinfo)(hints);
            let name = |info: &Info| string((*info.fabric_attr).prov_name);
            let first = list.as_ref().filter(|_| status == 0)?;
            // `ofi_rxd` makes a reliable endpoint out of datagrams, and is no faster than TCP.
            let found = iter::successors(Some(first), |info| info.next.as_ref())
                .find(|info| wants(&name(info)) && !name(info).contains("ofi_rxd"))
                .and_then(|info| (self.dupinfo)(info).as_mut());
            (self.freeinfo)(list);
            found.map(|info| {
                // Only writes wait for delivery.
                (*info.tx_attr).op_flags &= !FI_DELIVERY_COMPLETE;
                let (name, domain) = (name(info), string((*info.domain_attr).name));
                Provider { calls: self, info, name, domain }
            })
        }
    }
}
