//! Errors: a class of the standard (section 9.4), a sentence that names the cause, and the process
//! whose loss that is, if any.

use std::fmt;
use std::sync::Arc;

use transom_datatype::{TypeError, TypeErrorClass};
use transom_transport::{Loss, Process};

/// The result of an MPI operation.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! classes {
    ($($class:ident $name:literal $meaning:literal,)*) => {
        /// The kind of an error, as the standard tells them apart.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorClass {
            $(#[doc = concat!("`MPI_ERR_", $name, "`: ", $meaning, ".")] $class,)*
        }

        impl ErrorClass {
            /// Every class, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$class),*];

            /// The standard's name, such as `MPI_ERR_RANK`.
            pub const fn name(self) -> &'static str {
                if self as u8 >= Self::RmaNotification as u8 {
                    return match self { $(Self::$class => concat!("MPIX_ERR_", $name),)* };
                }
                match self { $(Self::$class => concat!("MPI_ERR_", $name),)* }
            }

            /// What the class stands for, in a few words.
            pub const fn meaning(self) -> &'static str {
                match self { $(Self::$class => $meaning,)* }
            }
        }
    };
}

classes! {
    Buffer "BUFFER" "invalid buffer",
    Count "COUNT" "invalid count",
    Type "TYPE" "invalid datatype",
    Tag "TAG" "invalid tag",
    Comm "COMM" "invalid communicator",
    Rank "RANK" "invalid rank",
    Request "REQUEST" "invalid request",
    Root "ROOT" "invalid root",
    Group "GROUP" "invalid group",
    Op "OP" "invalid operation",
    Topology "TOPOLOGY" "invalid topology",
    Dims "DIMS" "invalid dimensions",
    Arg "ARG" "invalid argument",
    Unknown "UNKNOWN" "unknown error",
    Truncate "TRUNCATE" "message truncated",
    Other "OTHER" "error of no other class",
    Intern "INTERN" "internal error",
    Pending "PENDING" "request still pending",
    InStatus "IN_STATUS" "the error code is in a status",
    Access "ACCESS" "permission denied",
    Amode "AMODE" "invalid access mode",
    Assert "ASSERT" "invalid assertion",
    BadFile "BAD_FILE" "invalid file name",
    Base "BASE" "invalid base address",
    Conversion "CONVERSION" "data conversion failed",
    Disp "DISP" "invalid displacement",
    DupDatarep "DUP_DATAREP" "data representation already defined",
    FileExists "FILE_EXISTS" "file exists",
    FileInUse "FILE_IN_USE" "file in use",
    File "FILE" "invalid file handle",
    InfoKey "INFO_KEY" "invalid info key",
    InfoNoKey "INFO_NOKEY" "no such info key",
    InfoValue "INFO_VALUE" "invalid info value",
    Info "INFO" "invalid info object",
    Io "IO" "input or output failed",
    Keyval "KEYVAL" "invalid attribute key",
    LockType "LOCKTYPE" "invalid lock type",
    Name "NAME" "no such service name",
    NoMem "NO_MEM" "out of memory",
    NotSame "NOT_SAME" "ranks disagree on a collective call",
    NoSpace "NO_SPACE" "no space left",
    NoSuchFile "NO_SUCH_FILE" "no such file",
    Port "PORT" "invalid port name",
    Quota "QUOTA" "quota exceeded",
    ReadOnly "READ_ONLY" "read-only file or file system",
    RmaAttach "RMA_ATTACH" "memory cannot be attached",
    RmaConflict "RMA_CONFLICT" "conflicting accesses to a window",
    RmaRange "RMA_RANGE" "target memory is not part of the window",
    RmaShared "RMA_SHARED" "memory cannot be shared",
    RmaSync "RMA_SYNC" "wrong synchronisation of one-sided calls",
    Service "SERVICE" "invalid service name",
    Size "SIZE" "invalid size",
    Spawn "SPAWN" "processes cannot be started",
    UnsupportedDatarep "UNSUPPORTED_DATAREP" "unsupported data representation",
    UnsupportedOperation "UNSUPPORTED_OPERATION" "unsupported operation",
    Win "WIN" "invalid window",
    RmaFlavor "RMA_FLAVOR" "wrong kind of window",
    ProcAborted "PROC_ABORTED" "a peer has aborted",
    ValueTooLarge "VALUE_TOO_LARGE" "value too large to store",
    Session "SESSION" "invalid session",
    Errhandler "ERRHANDLER" "invalid error handler",
    Abi "ABI" "invalid use of the standard ABI",
    RmaNotification "RMA_NOTIFICATION" "no such notification counter",
    ProcFailed "PROC_FAILED" "a process that the call needs has died",
    ProcFailedPending "PROC_FAILED_PENDING" "a process that might have matched a pending receive has died",
    Revoked "REVOKED" "the communicator has been revoked",
}

impl fmt::Display for ErrorClass {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Why an operation failed. It is one pointer wide, so that a `Result` stays in registers.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

#[derive(PartialEq, Eq)]
struct Details {
    class: ErrorClass,
    cause: String,
    lost: Option<Process>,
}

impl Error {
    /// An error whose `cause` gives the values at fault and, if there is one, the way out.
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, cause: impl fmt::Display) -> Self {
        Self(Arc::new(Details { class, cause: cause.to_string(), lost: None }))
    }

    /// The standard's class for it.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// The process whose loss has made the operation fail.
    pub fn lost_process(&self) -> Option<Process> {
        self.0.lost
    }

    /// Whether its cause is a dead process or a revoked communicator, which a program may recover from.
    pub fn is_fault(&self) -> bool {
        use ErrorClass::{ProcAborted, ProcFailed, ProcFailedPending, Revoked};
        matches!(self.class(), ProcAborted | ProcFailed | ProcFailedPending | Revoked)
    }

    #[doc(hidden)]
    #[cold]
    pub fn of_failed(process: Process) -> Self {
        let cause = format!("{} has died", crate::host().in_words(process));
        Self(Arc::new(Details { class: ErrorClass::ProcFailed, cause, lost: Some(process) }))
    }

    /// The form in which it travels to another rank.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&[self.class() as u8], self.0.cause.as_bytes()].concat()
    }

    pub(crate) fn from_bytes(mut bytes: &[u8]) -> Self {
        let class =
            bytes.split_off_first().and_then(|&class| ErrorClass::ALL.get(usize::from(class)));
        Self::new(*class.unwrap_or(&ErrorClass::Unknown), String::from_utf8_lossy(bytes))
    }
}

impl From<&Loss> for Error {
    #[cold]
    fn from(loss: &Loss) -> Self {
        let (class, cause) = (ErrorClass::ProcAborted, loss.report.clone());
        Self(Arc::new(Details { class, cause, lost: Some(loss.peer) }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.cause)
    }
}

/// Reads as a sentence, because this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} ({})", self.class())
    }
}

impl std::error::Error for Error {}

impl From<transom_transport::Error> for Error {
    fn from(cause: transom_transport::Error) -> Self {
        use transom_transport::Error::{FileSizeLimit, System, TooLarge};
        match &cause {
            TooLarge { .. } | FileSizeLimit(_) => Self::new(ErrorClass::NoMem, cause),
            System { cause: system, .. } if system.kind() == std::io::ErrorKind::OutOfMemory => {
                Self::new(ErrorClass::NoMem, cause)
            }
            _ => Self::new(ErrorClass::Other, cause),
        }
    }
}

/// Lets a program use `?` on its own input and output.
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(ErrorClass::Io, cause)
    }
}

impl From<TypeError> for Error {
    fn from(cause: TypeError) -> Self {
        let class = match cause.class() {
            TypeErrorClass::Arg => ErrorClass::Arg,
            TypeErrorClass::Buffer => ErrorClass::Buffer,
            TypeErrorClass::Other => ErrorClass::Other,
            TypeErrorClass::Count => ErrorClass::Count,
            TypeErrorClass::Type => ErrorClass::Type,
            TypeErrorClass::Op => ErrorClass::Op,
            TypeErrorClass::Rank => ErrorClass::Rank,
            TypeErrorClass::Conversion => ErrorClass::Conversion,
            TypeErrorClass::NoMem => ErrorClass::NoMem,
        };
        Self::new(class, cause)
    }
}

/// Returns an error of the named class with a formatted cause.
#[macro_export]
macro_rules! bail {
    ($class:ident, $($cause:tt)+) => {
        return Err($crate::Error::new($crate::ErrorClass::$class, format_args!($($cause)+)).into())
    };
}
