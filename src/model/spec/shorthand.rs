//! The values in a job's body that may be written as a bare name.

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Computed, Grouped, InputSpec, JoinOrdered, KeyPair, Ordered, SaveAs, Selected};

/// Defines a value that is a bare string or its full form. Unlike serde's untagged enums, it keeps the
/// full form's own error and place.
macro_rules! shorthand {
    ($(#[$doc:meta])* $name:ident, $full:ty, $visit:ident, $access:ident, $wrapper:ident, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, ToSchema)]
        #[serde(untagged)]
        pub enum $name {
            Name(String),
            Full($full),
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                struct Either;
                impl<'de> Visitor<'de> for Either {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str($expected)
                    }

                    fn visit_str<E>(self, name: &str) -> Result<$name, E> {
                        Ok($name::Name(name.into()))
                    }

                    fn $visit<A: $access<'de>>(self, access: A) -> Result<$name, A::Error> {
                        Deserialize::deserialize($wrapper::new(access)).map($name::Full)
                    }
                }
                source.deserialize_any(Either)
            }
        }
    };
    ($(#[$doc:meta])* $name:ident = list of $item:ident) => {
        shorthand!($(#[$doc])* $name, Vec<$item>, visit_seq, SeqAccess, SeqAccessDeserializer, "a name or a list");
    };
    ($(#[$doc:meta])* $name:ident = $full:ident) => {
        shorthand!($(#[$doc])* $name, $full, visit_map, MapAccess, MapAccessDeserializer, "a name or an object");
    };
}

shorthand!(
    #[doc = "A dataset's name or id, or an input in full."]
    #[expect(clippy::large_enum_variant, reason = "a job has one")]
    FromSpec = InputSpec
);
shorthand!(#[doc = "One key, or a list of keys."] OnSpec = list of KeySpec);
shorthand!(
    #[doc = "A name on both sides, or one side each."]
    KeySpec = KeyPair
);
shorthand!(
    #[doc = "A column, or an expression."]
    KeySide = Computed
);
shorthand!(
    #[doc = "A column, `*`, `alias.*`, or a renamed or computed column."]
    SelectSpec = Selected
);
shorthand!(
    #[doc = "An output column, or one with a direction."]
    OrderSpec = Ordered
);
shorthand!(
    #[doc = "A column, or an expression with a name."]
    GroupSpec = Grouped
);
shorthand!(
    #[doc = "A column of either side, or a column or an expression with a direction."]
    JoinOrderSpec = JoinOrdered
);
shorthand!(
    #[doc = "The name of a new dataset, or a name and a mode."]
    SaveSpec = SaveAs
);
