#[macro_export]
#[doc(hidden)]
macro_rules! for_training_job {
    ($kind:expr, $W:ident => $body:expr) => {
        None
    };
}
