// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {Ownable2Step} from "@openzeppelin/contracts/access/Ownable2Step.sol";
import {Blocks} from "./Blocks.sol";
import {Datasets} from "./Datasets.sol";
import {Jobs} from "./Jobs.sol";
import {Members} from "./Members.sol";
import {Block, Budget, Cost, SignedSettlement, Terms} from "./Records.sol";
import {Settlements} from "./Settlements.sol";
import {JobState, Member, Predecessor, Storage, chainTime} from "./Storage.sol";
import {DatasetName, Upgrades} from "./Upgrades.sol";

/// @title Who shared what, with whom, for what purpose and at what privacy cost
/// @dev This contract holds the state and the admin's role. The rules are in libraries, which are
/// deployed apart and linked for good. The notice of each error is the message that clients show.
// slither-disable-next-line missing-inheritance
contract Assay is Ownable2Step {
    /// @notice The version of these rules. The first version lacks this view.
    uint32 public constant VERSION = 2;

    Storage private _stored;

    event AdminChanged(address indexed admin, uint64 time);

    /// @notice Only the admin may do this, and {sender} is not the admin.
    error NotAdmin(address sender);
    /// @notice The admin's role was not offered to {sender}.
    error AdminNotOffered(address sender);
    /// @notice The admin's role can be handed over, but not given up.
    error AdminRequired();

    /// @notice The sender becomes the admin.
    /// @param replaces The contract that this one is to take over from, or zero for a new network.
    /// @param id The network's random number, which keeps the signatures of two networks apart.
    constructor(address replaces, bytes32 id) Ownable(msg.sender) {
        _stored.origin = replaces == address(0) ? address(this) : replaces;
        _stored.deploymentId = id;
    }

    /// @notice Take over the members, budgets and blocks of `previous`, whose admin's role was offered to this contract.
    function takeOver(Predecessor previous, DatasetName[] calldata names) external onlyOwner {
        Upgrades.takeOver(_stored, previous, names);
    }

    /// @notice Let the providers of an earlier job settle it here. If it was open, it is closed.
    /// @param settled One bit for each seat that has settled. The predecessor has that only in its events.
    function carryJob(Terms calldata terms, uint192 settled) external onlyOwner {
        Upgrades.carryJob(_stored, terms, settled);
    }

    /// @notice Admit a member. With a known member's name and address, restore it and set its roles.
    /// @param roles Bits: 1 provider, 2 supernode, 4 requester, 8 auditor.
    function admit(address account, string calldata name, uint8 roles, string calldata organisation)
        external
        onlyOwner
    {
        Members.admit(_stored, account, name, roles, organisation);
    }

    /// @notice From now on the member can do nothing, and its signatures do not count.
    function revoke(string calldata name) external onlyOwner {
        Members.revoke(_stored, name);
    }

    /// @notice Publish the sender's X25519 key and URL. Either may be empty.
    function announce(bytes calldata exchangeKey, string calldata url) external {
        Members.announce(_stored, exchangeKey, url);
    }

    /// @notice Move the sender's membership, data sets, seats and standing to a new address.
    /// @param proof The successor's signature over the Rotation.
    function rotate(address successor, uint64 expiry, bytes calldata proof) external {
        Members.rotate(_stored, successor, expiry, proof);
    }

    /// @notice Take back a grant that the sender, a requester, gave off the chain.
    function revokeGrant(bytes32 grant) external {
        Members.revokeGrant(_stored, grant);
    }

    /// @notice Register a data set with its first batch. It may have the name of one that was withdrawn.
    /// @param listing The hash of what the owner publishes about it.
    /// @param spent What these rows have already spent, such as for their profile or under another id.
    function register(bytes32 id, string calldata name, bytes32 listing, Cost calldata limit, Cost calldata spent)
        external
    {
        Datasets.register(_stored, id, name, listing, limit, spent);
    }

    /// @notice Add a batch of new rows, with a budget of its own.
    function append(bytes32 id, bytes32 listing, Cost calldata limit, Cost calldata spent) external {
        Datasets.append(_stored, id, listing, limit, spent);
    }

    /// @notice Change what is published about a data set, such as its title. Its budgets stay.
    function relist(bytes32 id, bytes32 listing) external {
        Datasets.relist(_stored, id, listing);
    }

    /// @notice Add `cost` to what a batch has spent. Nothing takes it back.
    function charge(bytes32 id, uint32 batch, Cost calldata cost) external {
        Datasets.charge(_stored, id, batch, cost);
    }

    /// @notice Take a data set out of new jobs and cache hits, for good. Its history stays.
    function withdraw(bytes32 id) external {
        Datasets.withdraw(_stored, id);
    }

    /// @notice Open a job: reserve its cost on every batch of every seat, and fix its committee.
    /// @param consents Each provider's signature over the terms, in the order of the seats.
    function open(Terms calldata terms, bytes[] calldata consents) external {
        Jobs.open(_stored, terms, consents);
    }

    /// @notice Record a cache hit: the owners let this requester have the model of `terms.source`.
    function reuse(Terms calldata terms, bytes[] calldata consents) external {
        Jobs.reuse(_stored, terms, consents);
    }

    /// @notice Publish a block that has its quorum, so that the winner can send it. The other ranks' turns start now.
    function propose(Terms calldata terms, Block calldata block_, bytes[] calldata votes) external {
        Blocks.propose(_stored, terms, block_, votes);
    }

    /// @notice End a job with its block. If it has an election, the sender must have won it, or waited its turn.
    /// @param votes Signatures over the block, in any order. Those that do not count are passed over.
    /// @param settlements Those that do not hold are passed over. What is not settled stays spent.
    function commit(
        Terms calldata terms,
        Block calldata block_,
        bytes[] calldata votes,
        SignedSettlement[] calldata settlements
    ) external {
        Blocks.commit(_stored, terms, block_, votes, settlements);
    }

    /// @notice End a job without a block. A supernode may at any time, and anyone after the deadline.
    /// @param settlements Those that do not hold are passed over. What is not settled stays spent.
    function close(Terms calldata terms, string calldata cause, SignedSettlement[] calldata settlements) external {
        Settlements.close(_stored, terms, cause, settlements);
    }

    /// @notice Free the unspent part of one reservation, even while its job is open. Anyone may send it.
    function settle(Terms calldata terms, SignedSettlement calldata signed) external {
        Settlements.settle(_stored, terms, signed);
    }

    /// @notice The member that holds or held `account`, with its current address. Empty if none did.
    function member(address account) external view returns (Member memory) {
        return _stored.members[Members.numberAt(_stored, account)];
    }

    /// @notice All members, revoked ones too, in the order of admission.
    function members() external view returns (Member[] memory all) {
        all = new Member[](_stored.memberCount);
        for (uint64 i = 0; i < all.length; ++i) {
            all[i] = _stored.members[i + 1];
        }
    }

    /// @notice Whether the member that holds or held `requester` took this grant back.
    function grantRevoked(address requester, bytes32 grant) external view returns (bool) {
        return Members.grantRevoked(_stored, requester, grant);
    }

    /// @notice A data set's state, with one budget a batch. An unknown one has none.
    function dataset(bytes32 id)
        external
        view
        returns (address owner_, bytes32 listing, bool withdrawn, Budget[] memory budgets)
    {
        (owner_, listing, withdrawn, budgets) = Datasets.describe(_stored, id);
    }

    /// @notice A job's state, and the EIP-712 struct hash of its terms.
    function jobState(bytes32 id) external view returns (JobState state, bytes32 terms) {
        (state, terms) = Jobs.describe(_stored, id);
    }

    /// @notice The latest job of this contract that has this fingerprint and a block, or zero.
    function cached(bytes32 fingerprint) external view returns (bytes32) {
        return _stored.cached[fingerprint];
    }

    /// @notice The number of the latest block. The network's first is 1.
    function height() external view returns (uint64) {
        return _stored.height;
    }

    /// @notice The hash of the latest block, or zero.
    function head() external view returns (bytes32) {
        return _stored.head;
    }

    /// @notice The contract that this one took over from, or zero.
    function predecessor() external view returns (Predecessor) {
        return _stored.predecessor;
    }

    /// @notice The random salt of the network's EIP-712 domain.
    function deploymentId() external view returns (bytes32) {
        return _stored.deploymentId;
    }

    /// @notice The chain's time in seconds, as this contract sees it.
    function clock() external view returns (uint64) {
        return chainTime();
    }

    /// @notice Take the admin's role, after the admin offered it with `transferOwnership`.
    function acceptOwnership() public override {
        if (msg.sender != pendingOwner()) revert AdminNotOffered(msg.sender);
        super.acceptOwnership();
    }

    /// @notice Always refused: without an admin, nobody could be revoked.
    function renounceOwnership() public pure override {
        revert AdminRequired();
    }

    // Ownable calls it, which slither does not see.
    // slither-disable-next-line dead-code
    function _transferOwnership(address admin) internal override {
        super._transferOwnership(admin);
        emit AdminChanged(admin, chainTime());
    }

    function _checkOwner() internal view override {
        if (msg.sender != owner()) revert NotAdmin(msg.sender);
    }
}
