//! How a failure in a body becomes an error code, a call to an error handler, or the end of the job.

pub mod codes;
mod handler;
pub mod unheeded;

use std::fmt::Display;

pub use handler::{AbortOnPanic, Blame, Errhandler, HandlerCell, HasHandler, invoke, raise};
use transom_comm::{Error, ErrorClass};
use transom_datatype::TypeError;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Returns a failure of this class, with a message as `format!` takes it.
macro_rules! bail {
    ($class:ident, $($message:tt)*) => {
        return Err($crate::errors::Failure::new(transom_comm::ErrorClass::$class, format_args!($($message)*)))
    };
}
pub(crate) use bail;

/// Why a call failed. It is one word, so that success costs a comparison.
pub struct Failure(Box<Details>);

struct Details {
    error: Error,
    /// What the call returns, if not a new code of the error's class.
    code: Option<i32>,
    /// Whose handler hears of it, if not the one that the table names.
    blame: Option<Blame>,
}

impl Failure {
    #[cold]
    pub fn new(class: ErrorClass, message: impl Display) -> Failure {
        Error::new(class, message).into()
    }

    /// A failure for which the call returns exactly `code`, such as one from a program's callback.
    #[cold]
    pub fn with_code(code: i32, message: impl Display) -> Failure {
        let mut failure = Failure::new(ErrorClass::Other, message);
        failure.0.code = Some(code);
        failure
    }

    /// Checks what a program's callback returned.
    pub fn check_callback(code: i32, callback: &str) -> Result<()> {
        if code == 0 {
            Ok(())
        } else {
            Err(Failure::with_code(code, format_args!("the {callback} returned {code}")))
        }
    }

    /// Whether a request that reports it goes on.
    pub fn leaves_pending(&self) -> bool {
        self.0.error.class() == ErrorClass::ProcFailedPending
    }

    /// Sends it to another error handler than the one that the table names.
    #[cold]
    pub fn blame(mut self, blame: Blame) -> Failure {
        self.0.blame = Some(blame);
        self
    }

    /// What a call on several requests fails with when this is the failure in one of its statuses.
    pub fn in_status(self, position: usize) -> Failure {
        let class =
            self.0.code.map_or_else(|| self.0.error.class().name().into(), codes::class_name);
        let message = format_args!("status {position} holds {class}: {self}");
        let mut failure = Failure::with_code(crate::constants::ERR_IN_STATUS.get(), message);
        failure.0.blame = self.0.blame;
        failure
    }

    /// The code that stands for it in `call`. `MPI_Error_string` turns that back into the message.
    pub fn code(&self, call: &str) -> i32 {
        self.0.code.unwrap_or_else(|| codes::record(self.0.error.class(), call, self))
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.error.fmt(formatter)
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Failure {
        Failure(Box::new(Details { error, code: None, blame: None }))
    }
}

impl From<TypeError> for Failure {
    #[cold]
    fn from(error: TypeError) -> Failure {
        Error::from(error).into()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        failure.0.error
    }
}
