package rpc

import (
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// policies says, for every method that a node serves, who may call it and whether
// calls to it go to the audit log. A method without a row is refused to everybody,
// so that a new one cannot be open by oversight.
var policies = map[string]policy{
	idraftv1.IDService_Next_FullMethodName:         {sequenceUsers, unaudited},
	idraftv1.IDService_Draw_FullMethodName:         {sequenceUsers, unaudited},
	idraftv1.IDService_Range_FullMethodName:        {sequenceUsers, unaudited},
	idraftv1.IDService_Batch_FullMethodName:        {sequenceUsers, unaudited},
	idraftv1.IDService_Stream_FullMethodName:       {sequenceUsers, unaudited},
	idraftv1.IDService_Lookup_FullMethodName:       {sequenceViewers, unaudited},
	idraftv1.IDService_LookupLedger_FullMethodName: {sequenceViewers, unaudited},
	idraftv1.IDService_Void_FullMethodName:         {sequenceUsers, audited},
	idraftv1.IDService_Describe_FullMethodName:     {sequenceUsers, unaudited},
	idraftv1.IDService_Peek_FullMethodName:         {sequenceViewers, unaudited},
	idraftv1.IDService_AcquireLease_FullMethodName: {sequenceUsers, unaudited},
	idraftv1.IDService_RenewLease_FullMethodName:   {sequenceUsers, unaudited},
	idraftv1.IDService_ReleaseLease_FullMethodName: {sequenceUsers, unaudited},
	idraftv1.IDService_Identify_FullMethodName:     {anyCaller, unaudited},

	idraftv1.IDService_ResolveDatedKey_FullMethodName: {anyCaller, unaudited}, // it checks the rights to its answer

	idraftv1.AdminService_GetSequence_FullMethodName:     {readers, unaudited},
	idraftv1.AdminService_ListSequences_FullMethodName:   {readers, unaudited},
	idraftv1.AdminService_ListSeries_FullMethodName:      {readers, unaudited},
	idraftv1.AdminService_ListTokens_FullMethodName:      {admins, unaudited},
	idraftv1.AdminService_Status_FullMethodName:          {readers, unaudited},
	idraftv1.AdminService_CreateSequence_FullMethodName:  {managers, audited},
	idraftv1.AdminService_UpdateSequence_FullMethodName:  {managers, audited},
	idraftv1.AdminService_AdvanceSequence_FullMethodName: {managers, audited},
	idraftv1.AdminService_ReleaseSequence_FullMethodName: {managers, audited},
	idraftv1.AdminService_ListLedger_FullMethodName:      {readers, audited},
	idraftv1.AdminService_TrimLedger_FullMethodName:      {admins, audited},
	idraftv1.AdminService_DeleteSequence_FullMethodName:  {managers, audited},
	idraftv1.AdminService_Import_FullMethodName:          {managers, audited},
	idraftv1.AdminService_Decode_FullMethodName:          {readers, audited},
	idraftv1.AdminService_Found_FullMethodName:           {admins, audited},
	idraftv1.AdminService_Join_FullMethodName:            {admins, audited},
	idraftv1.AdminService_AddMember_FullMethodName:       {admins, audited},
	idraftv1.AdminService_RemoveMember_FullMethodName:    {admins, audited},
	idraftv1.AdminService_TransferLeader_FullMethodName:  {admins, audited},
	idraftv1.AdminService_Backup_FullMethodName:          {admins, audited},
	idraftv1.AdminService_Restore_FullMethodName:         {admins, audited},
	idraftv1.AdminService_LiftGuard_FullMethodName:       {admins, audited},
	idraftv1.AdminService_EnableArchive_FullMethodName:   {admins, audited},
	idraftv1.AdminService_DisableArchive_FullMethodName:  {admins, audited},
	idraftv1.AdminService_ProbeArchive_FullMethodName:    {admins, audited},
	idraftv1.AdminService_ReadArchive_FullMethodName:     {admins, audited},
	idraftv1.AdminService_PrepareAdopt_FullMethodName:    {admins, audited},
	idraftv1.AdminService_PrepareResume_FullMethodName:   {admins, audited},
	idraftv1.AdminService_Resume_FullMethodName:          {admins, audited},
	idraftv1.AdminService_ClearAlarm_FullMethodName:      {admins, audited},
	idraftv1.AdminService_OpenCluster_FullMethodName:     {admins, audited},
	idraftv1.AdminService_CreateToken_FullMethodName:     {admins, audited},
	idraftv1.AdminService_UpdateToken_FullMethodName:     {admins, audited},
	idraftv1.AdminService_RevokeToken_FullMethodName:     {admins, audited},

	healthpb.Health_Check_FullMethodName: {everyone, unaudited},
	healthpb.Health_List_FullMethodName:  {everyone, unaudited},
	healthpb.Health_Watch_FullMethodName: {everyone, unaudited},

	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      {anyToken, unaudited},
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {anyToken, unaudited},
}

// policy is one row of policies.
type policy struct {
	access access
	// audit is whether calls go to the audit log, the refused ones included.
	audit bool
}

const audited, unaudited = true, false

// access says who may call a method. On a node that has no admin token, every
// caller counts as an admin.
type access int

const (
	// nobody is the zero value, which a method without a row gets.
	nobody access = iota
	// everyone may call, and a token is not even looked at.
	everyone
	// anyCaller is whoever passes authentication: the holder of a valid token or, on a
	// node that has anonymous sequences, a caller without one.
	anyCaller
	// anyToken is the holder of any valid token.
	anyToken
	// sequenceUsers are callers with the right to allocate from every sequence that
	// the request names. The IDs that they ask for count against their token's rate.
	sequenceUsers
	// sequenceViewers are callers that may allocate from the sequence that the request
	// names, or read it.
	sequenceViewers
	// readers have the role read, manage or admin, for the sequence that the request names.
	// If it names none, the handler leaves out the sequences that are not theirs.
	readers
	// managers have the role manage or admin, for every sequence that the request names.
	managers
	// admins are holders of a token with the role admin.
	admins
)

// administrative reports whether who is the access of a method of AdminService.
func (who access) administrative() bool { return who == readers || who == managers || who == admins }
