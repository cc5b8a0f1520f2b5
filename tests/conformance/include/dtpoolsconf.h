/* The datatype pools include this, but need nothing from it. */
