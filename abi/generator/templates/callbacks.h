typedef void MPI_User_function(void *input, void *inout, int *count, MPI_Datatype *datatype);
typedef void MPI_User_function_c(void *input, void *inout, MPI_Count *count, MPI_Datatype *datatype);

typedef int MPI_Grequest_query_function(void *state, MPI_Status *status);
typedef int MPI_Grequest_free_function(void *state);
typedef int MPI_Grequest_cancel_function(void *state, int complete);

typedef int MPI_Comm_copy_attr_function(MPI_Comm object, int keyval, void *state, void *value, void *copy, int *flag);
typedef int MPI_Comm_delete_attr_function(MPI_Comm object, int keyval, void *value, void *state);
typedef int MPI_Type_copy_attr_function(MPI_Datatype object, int keyval, void *state, void *value, void *copy, int *flag);
typedef int MPI_Type_delete_attr_function(MPI_Datatype object, int keyval, void *value, void *state);
typedef int MPI_Win_copy_attr_function(MPI_Win object, int keyval, void *state, void *value, void *copy, int *flag);
typedef int MPI_Win_delete_attr_function(MPI_Win object, int keyval, void *value, void *state);
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

typedef void MPI_Comm_errhandler_function(MPI_Comm *object, int *code, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;
typedef void MPI_File_errhandler_function(MPI_File *object, int *code, ...);
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef void MPI_Session_errhandler_function(MPI_Session *object, int *code, ...);
typedef MPI_Session_errhandler_function MPI_Session_errhandler_fn;
typedef void MPI_Win_errhandler_function(MPI_Win *object, int *code, ...);
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;

typedef int MPI_Datarep_extent_function(MPI_Datatype datatype, MPI_Aint *extent, void *state);
typedef int MPI_Datarep_conversion_function(void *memory, MPI_Datatype datatype, int count, void *file,
                                            MPI_Offset position, void *state);
typedef int MPI_Datarep_conversion_function_c(void *memory, MPI_Datatype datatype, MPI_Count count, void *file,
                                              MPI_Offset position, void *state);

typedef void MPI_T_event_cb_function(MPI_T_event_instance event, MPI_T_event_registration registration,
                                     MPI_T_cb_safety safety, void *state);
typedef void MPI_T_event_free_cb_function(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state);
typedef void MPI_T_event_dropped_cb_function(MPI_Count count, MPI_T_event_registration registration, int source,
                                             MPI_T_cb_safety safety, void *state);
