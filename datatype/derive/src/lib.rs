//! The derive macro for Transom's `Element` trait. Use it through the `transom` crate.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Member, Meta, Token, parse_macro_input, parse_quote};

/// Lets a struct of elements be sent, received and stored. Its padding is never touched.
#[proc_macro_derive(Element)]
pub fn derive_element(input: TokenStream) -> TokenStream {
    let DeriveInput { attrs, ident, mut generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(data) = data else {
        let reason = "only a struct can be an `Element`: another process may send any bytes, \
                      which an enum or a union cannot hold safely";
        return Error::new(ident.span(), reason).into_compile_error().into();
    };
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::transom::Element));
    }
    let (parameters, arguments, conditions) = generics.split_for_impl();
    let members = data.fields.members();
    // Each field's type is inferred from the finished struct, and the pattern must name every field.
    // So the description is right even if another macro rewrites the struct after this one has run.
    let fields = data.fields.iter().zip(data.fields.members()).map(|(field, member)| {
        quote_spanned! {field.ty.span()=>
            ::transom::__derive::Field::new(
                ::core::mem::offset_of!(Self, #member),
                |this: &Self| &raw const this.#member,
            )
        }
    });
    let fields: Vec<_> = fields.collect();
    let names = data.fields.members().map(|member| match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(place) => format!("f{}", place.index),
    });
    let is_fixed = attrs.iter().filter(|attribute| attribute.path().is_ident("repr")).any(|repr| {
        let hints = repr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
        hints.is_ok_and(|hints| hints.iter().any(|hint| hint.path().is_ident("C")))
    });
    quote! {
        #[automatically_derived]
        unsafe impl #parameters ::transom::Element for #ident #arguments #conditions {
            fn datatype() -> ::transom::Datatype<Self> {
                let _ = |Self { #(#members: _),* }: Self| ();
                let fields = || ::std::vec![#(#fields),*];
                unsafe { ::transom::__derive::structure(fields) }
            }

            fn stored() -> ::core::option::Option<::transom::__derive::RawDatatype> {
                ::transom::__derive::stored_structure::<Self>(::std::vec![#(#fields),*], #is_fixed)
            }

            fn saved() -> ::transom::Result<::transom::__derive::Saved> {
                ::transom::__derive::saved_structure::<Self>(::std::vec![#(#fields),*], &[#(#names),*])
            }
        }

        #[automatically_derived]
        impl #parameters ::transom::__derive::NotArray for #ident #arguments #conditions {}
    }
    .into()
}
