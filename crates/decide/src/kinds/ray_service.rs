#[macro_export]
#[doc(hidden)]
macro_rules! for_ray_service {
    ($W:ident => $body:expr) => {
        None
    };
}
